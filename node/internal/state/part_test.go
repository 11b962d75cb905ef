package state

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

type countedReads struct {
	getter
	reads int
}

func (c *countedReads) get(key string) ([]byte, error) {
	c.reads++
	return c.getter.get(key)
}

func freshReader(from getter) partReader {
	return partReader{from, spaceOf("repo"), cache.New[string, unpacked](1 << 20)}
}

func TestFactsCostOneDeltaHoweverManyStandBelow(t *testing.T) {
	values := storedValues{}
	counted := &countedReads{getter: values}
	reader := freshReader(counted)
	var previous partKey
	for depth := range maxDeltaDepth + 1 {
		facts := gitobj.Object{Type: factsType, Data: fmt.Append(nil, strings.Repeat("a symbol that stays\n", 100), depth)}
		key := factsKey("a.go", gitobj.Hash{byte(depth)}, 1)
		part := packDelta(freshReader(values), key, previous, facts, compress)
		if part == nil {
			part = pack(key, facts, compress)[0]
		}
		values[reader.space.part(key)], previous = part.Data, key

		counted.reads = 0
		got, err := reader.read(key, 0)
		if err != nil || string(got.Data) != string(facts.Data) || got.depth != depth || counted.reads > 2 {
			t.Fatalf("facts on %d deltas took %d reads, and came back at depth %d: %v", depth, counted.reads, got.depth, err)
		}
	}
}

func TestTheFactsOfARefusedCommandAreForgotten(t *testing.T) {
	reader, key := freshReader(nil), factsKey("a.go", gitobj.Hash{1}, 1)
	for _, text := range []string{"refused", "stored"} {
		batch := newWrites(storedValues{})
		batch.set(reader.space.part(key), pack(key, gitobj.Object{Type: factsType, Data: []byte(text)}, compress)[0].Data)
		reader.from = &applier{writes: newWrites(batch)}
		if got, err := reader.read(key, 0); err != nil || string(got.Data) != text {
			t.Errorf("read %q (%v), want %q", got.Data, err, text)
		}
	}
}
