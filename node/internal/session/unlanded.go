package session

// WithEdits counts the sessions that hold edits which have not landed.
func (m *Manager) WithEdits() (count int) {
	for _, s := range m.all() {
		s.mu.Lock()
		if !s.deleted && len(s.modified()) > 0 {
			count++
		}
		s.mu.Unlock()
	}
	return count
}
