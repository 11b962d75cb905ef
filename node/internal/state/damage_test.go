package state

import (
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

type storedValues map[string][]byte

func (v storedValues) get(key string) ([]byte, error) { return v[key], nil }

func TestNoDeltaIsMadeAgainstADamagedBase(t *testing.T) {
	text := strings.Repeat("a line that does not change\n", 100)
	before, after := gitobj.Object{Type: gitobj.BlobObject, Data: []byte("one\n" + text)}, gitobj.Object{Type: gitobj.BlobObject, Data: []byte("two\n" + text)}
	keys, base := spaceOf("repo"), objectKey(before.Hash())
	for _, stored := range []struct {
		name      string
		value     []byte
		wantDelta bool
	}{
		{"sound", pack(base, before, compress)[0].Data, true},
		{"changed", pack(base, gitobj.Object{Type: gitobj.BlobObject, Data: []byte("onf\n" + text)}, compress)[0].Data, false},
		{"unreadable", []byte{byte(gitobj.BlobObject), storedInline, 0xff}, false},
		{"missing", nil, false},
	} {
		parts := partReader{storedValues{keys.part(base): stored.value}, keys, cache.New[string, unpacked](1 << 20)}
		if made := packDelta(parts, objectKey(after.Hash()), base, after, compress) != nil; made != stored.wantDelta {
			t.Errorf("against a base that is %s, a delta was made: %t", stored.name, made)
		}
	}
}
