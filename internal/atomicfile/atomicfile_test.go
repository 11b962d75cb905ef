package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestWhatBecomesOfAnExistingFile(t *testing.T) {
	const oldMode = 0o775
	text, broken := []byte("new"), errors.New("broken off")
	for name, c := range map[string]struct {
		write   func(file string) error
		content string
		mode    fs.FileMode
		err     error
	}{
		"Write":   {func(file string) error { return Write(file, text, 0o666) }, "new", 0o666, nil},
		"Fill":    {func(file string) error { return Fill(file, writing(text)) }, "new", 0o600, nil},
		"Rewrite": {func(file string) error { return Rewrite(file, text) }, "new", oldMode, nil},
		"WriteIn": {func(file string) error {
			folder, err := os.OpenRoot(filepath.Dir(file))
			if err != nil {
				return err
			}
			defer folder.Close()
			return WriteIn(folder, filepath.Base(file), text)
		}, "new", 0o600, nil},
		"Fill fails": {func(file string) error {
			return Fill(file, func(f *os.File) error { return errors.Join(writing(text)(f), broken) })
		}, "old", oldMode, broken},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			file := filepath.Join(dir, "file")
			if err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Chmod(file, oldMode)); err != nil {
				t.Fatal(err)
			}
			if err := c.write(file); !errors.Is(err, c.err) {
				t.Fatalf("got %v, want %v", err, c.err)
			}
			info, err := os.Stat(file)
			if err != nil {
				t.Fatal(err)
			}
			if content, _ := os.ReadFile(file); string(content) != c.content || info.Mode() != c.mode {
				t.Errorf("got %q with mode %v, want %q with %v", content, info.Mode(), c.content, c.mode)
			}
			if entries, _ := os.ReadDir(dir); len(entries) != 1 {
				t.Errorf("the folder holds %v", entries)
			}
		})
	}
}
