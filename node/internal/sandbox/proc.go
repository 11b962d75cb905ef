package sandbox

import (
	"os"
	"strconv"
	"strings"
)

// readText returns nothing for a file that this system lacks, or whose process has just exited.
func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.Trim(string(text), "\n\x00")
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// numberIn reads the number after a key, in one of the kernel's tables.
func numberIn(table, key string) (int64, bool) {
	for line := range strings.Lines(table) {
		if !strings.HasPrefix(line, key) {
			continue
		}
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == key {
			n, err := strconv.ParseInt(fields[1], 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
