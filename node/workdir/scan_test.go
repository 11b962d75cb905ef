package workdir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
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
