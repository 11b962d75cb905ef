package session

import "time"

// Census counts this node's sessions.
type Census struct {
	Active, Stranded, Abandoned int
	Watches                     int
	// Bytes is the file content that they hold.
	Bytes int64
	// Unlanded are the stranded sessions that hold edits.
	Unlanded []Unlanded
}

// Unlanded is the work of a stranded session.
type Unlanded struct {
	Changeset, Agent string
	Since            time.Time
}

// Census waits for no call. A session that is busy counts as active, and its watches and content are missed.
func (m *Manager) Census() (c Census) {
	for _, s := range m.all() {
		if !s.mu.TryLock() {
			c.Active++
			continue
		}
		switch s.Status {
		case active:
			c.Active++
		case stranded:
			c.Stranded++
			if len(s.work.Modified()) > 0 {
				c.Unlanded = append(c.Unlanded, Unlanded{s.Changeset, s.Agent, s.Since})
			}
		case abandoned:
			c.Abandoned++
		}
		c.Watches += len(s.watches)
		c.Bytes += int64(s.work.Bytes())
		s.mu.Unlock()
	}
	return c
}

// WithEdits counts the sessions that hold edits which have not landed.
func (m *Manager) WithEdits() (count int) {
	for _, s := range m.all() {
		s.mu.Lock()
		if !s.deleted && len(s.work.Modified()) > 0 {
			count++
		}
		s.mu.Unlock()
	}
	return count
}
