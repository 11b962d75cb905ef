package folder

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAChangeShowsEvenIfItIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		act     func(dir string) error
		changed bool
	}{
		"a read":                    {func(dir string) error { _, err := os.ReadFile(dir + "/sub/a"); return err }, false},
		"a write of the same text":  {func(dir string) error { return os.WriteFile(dir+"/sub/a", []byte("text"), 0o644) }, true},
		"a file that came and went": {func(dir string) error { return errors.Join(os.WriteFile(dir+"/b", nil, 0o644), os.Remove(dir+"/b")) }, true},
	} {
		f := New(filepath.Join(t.TempDir(), "tree"))
		_, syncErr := f.Sync(map[string]File{"sub/a": {Mode: 0o644}}, func([20]byte) ([]byte, error) { return []byte("text"), nil })
		mark, markErr := f.Mark()
		if err := errors.Join(syncErr, markErr, c.act(f.Dir)); err != nil {
			t.Fatal(err)
		}
		if f.ChangedSince(mark) != c.changed {
			t.Errorf("after %s, changed is %v", name, !c.changed)
		}
	}
}
