package workdir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestModesAreIgnoredWhereEveryFileLooksExecutable(t *testing.T) {
	for lockMode, wantChanges := range map[os.FileMode]int{0o600: 1, 0o777: 0} {
		dir := t.TempDir()
		err := errors.Join(
			os.Mkdir(filepath.Join(dir, metaDir), 0o777),
			os.WriteFile(filepath.Join(dir, metaDir, "lock"), nil, lockMode),
			os.WriteFile(filepath.Join(dir, "plain"), nil, 0o777),
			os.WriteFile(filepath.Join(dir, "script"), nil, 0o777))
		f, openErr := open(dir)
		if err = errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		f.state.Files = byName[tracked]{"plain": {entry: entryFor(modeFile, nil)}, "script": {entry: entryFor(modeExecutable, nil)}}
		found, err := f.scan(t.Context())
		if err = errors.Join(err, f.Close()); err != nil || len(found) != wantChanges {
			t.Errorf("with a lock file of mode %o, the changes are %v, %v", lockMode, found, err)
		}
	}
}

func TestAFileMovedOverItsLookalikeIsSeen(t *testing.T) {
	dir, old := t.TempDir(), time.Now().Add(-time.Hour)
	err := os.Mkdir(filepath.Join(dir, metaDir), 0o777)
	files := byName[tracked]{}
	for _, n := range []string{"1", "2"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, n), []byte(n), 0o666), os.Chtimes(filepath.Join(dir, n), old, old))
		files[name(n)] = tracked{entry: entryFor(modeFile, []byte(n))}
	}
	f, openErr := open(dir)
	if err = errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	f.state.Files = files
	_, err = f.scan(t.Context())
	err = errors.Join(err, os.Rename(filepath.Join(dir, "1"), filepath.Join(dir, "2")))
	found, scanErr := f.scan(t.Context())
	if err = errors.Join(err, scanErr); err != nil || string(found["2"].content) != "1" {
		t.Errorf("the changes are %v, %v", found, err)
	}
}
