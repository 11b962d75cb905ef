package workdir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestANewFileIsLeftOutForItsContent(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"test_default", "\x7fELF\x02\x01\x01\x00", "it is compiled"},
		{"parser.o", "\xcf\xfa\xed\xfe\x0c\x00", "it is compiled"},
		{"libparser.a", "!<arch>\nparser.o/", "it is compiled"},
		{"dump.bin", strings.Repeat("\x00", largeBinary+1), "it is large"},
		{"dump.txt", strings.Repeat("a", largeText+1), "it is large"},
		{"table.txt", strings.Repeat("a", largeBinary+1), ""},
		{"build.sh", "#!/bin/sh\n", ""},
		{"logo.png", "\x89PNG\r\n\x1a\n\x00", ""},
		{"empty", "", ""},
	} {
		f := &Folder{git: repo{dir: t.TempDir()}}
		if err := os.WriteFile(filepath.Join(f.git.dir, c.name), []byte(c.content), 0o755); err != nil {
			t.Fatal(err)
		}
		if got := f.whyLeftOut(name(c.name)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
