package repository

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

// file is a path in a repository: GROUP/ARTIFACT/VERSION/NAME, or a folder's maven-metadata.xml.
type file string

const maxPath = 1024

// bookkeeping matches what Maven writes for itself into a local repository.
var bookkeeping = regexp.MustCompile(`^(maven-metadata-.*|_\w+\.repositories|resolver-status\.properties|m2e-.*\.properties|.*\.(lastUpdated|part|lock|tmp))$`)

func (f file) name() string { return path.Base(string(f)) }

func (f file) isMetadata() bool { return strings.HasPrefix(f.name(), "maven-metadata.xml") }

func (f file) valid() bool {
	// Some servers decode a path twice, or cut it at one of these.
	odd := func(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune(`\%;?#`, r) }
	s := string(f)
	if len(s) > maxPath || !fs.ValidPath(s) || strings.Contains("/"+s, "/.") || strings.ContainsFunc(s, odd) || bookkeeping.MatchString(f.name()) {
		return false
	}
	folders := strings.Count(s, "/")
	return f.isMetadata() && folders >= 1 || folders >= 3 && path.Ext(s) != ""
}

// changes reports whether an upstream may replace the file.
func (f file) changes() bool {
	return f.isMetadata() || strings.HasSuffix(path.Dir(string(f)), "SNAPSHOT")
}

// cachedIn hashes the path, so that no file can stand in the way of another's folder.
func (f file) cachedIn(cache string) string {
	sum := sha256.Sum256([]byte(f))
	name := hex.EncodeToString(sum[:])
	return filepath.Join(cache, name[:2], name[2:])
}

var checksums = map[string]func() hash.Hash{".md5": md5.New, ".sha1": sha1.New, ".sha256": sha256.New, ".sha512": sha512.New}

// openLocal works out a checksum that is not there: `mvn install` writes none, and an upstream's would be of another build.
func openLocal(dir string, f file) (io.ReadSeekCloser, error) {
	name := filepath.Join(dir, string(f))
	content, err := openRegular(name)
	if err == nil {
		return content, nil
	}
	newHash, ok := checksums[path.Ext(name)]
	subject := strings.TrimSuffix(string(f), path.Ext(name))
	if !ok || !file(subject).valid() {
		return nil, err
	}
	if content, err = openRegular(filepath.Join(dir, subject)); err != nil {
		return nil, err
	}
	defer content.Close()
	sum := newHash()
	if _, err := io.Copy(sum, content); err != nil {
		return nil, err
	}
	return text{strings.NewReader(hex.EncodeToString(sum.Sum(nil)))}, nil
}

type text struct{ *strings.Reader }

func (text) Close() error { return nil }
