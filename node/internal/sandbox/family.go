package sandbox

import (
	"os"
	"strconv"
	"strings"
)

// family follows a process and its descendants.
type family struct {
	root int
	// strangers are the machine's other processes. None can join the family, so each is read only once.
	strangers map[int]bool
}

// list returns the root first. It is empty on a system without /proc.
func (f *family) list() []int {
	entries, _ := os.ReadDir("/proc")
	var members []int
	strangers, children := []int{0}, map[int][]int{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if f.strangers[pid] {
			strangers = append(strangers, pid)
		} else if parent, ok := parentOf(pid); ok && pid == f.root {
			members = append(members, pid)
		} else if ok {
			children[parent] = append(children[parent], pid)
		}
	}
	f.strangers = map[int]bool{}
	for _, pid := range withDescendants(strangers, children) {
		f.strangers[pid] = true
	}
	return withDescendants(members, children)
}

func withDescendants(pids []int, children map[int][]int) []int {
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

func parentOf(pid int) (int, bool) {
	const parentField = 1 // counted from after the name
	stat := readText(procFile(pid, "stat"))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= parentField {
		return 0, false
	}
	parent, err := strconv.Atoi(fields[parentField])
	return parent, err == nil
}
