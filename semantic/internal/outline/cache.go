package outline

import (
	"bytes"
	"hash/maphash"

	"github.com/agentmesh/agentmesh/internal/cache"
)

// A landing reads the same few texts several times: to merge, to check and to
// extract. The cache makes that one parse each. It changes no result.
const (
	cacheBudget = 16 << 20
	nodeCost    = 400 // bytes that a node and its symbol hold, roughly
)

// Parsed is an outline with what a caller derived from its syntax tree.
type Parsed struct {
	Outline *Outline
	Derived any
}

type cacheKey struct {
	language *Language
	hash     uint64
}

var (
	textSeed = maphash.MakeSeed()
	recent   = cache.New[cacheKey, Parsed](cacheBudget)
)

// Of is Parse, answered from the cache where possible.
func Of(language *Language, src []byte) *Outline {
	if parsed, ok := Recall(language, src); ok {
		return parsed.Outline
	}
	o := Parse(language, src, Trees{keepBodies: true})
	Remember(o, nil)
	return o
}

// Recall finds a text that was parsed lately.
func Recall(language *Language, src []byte) (Parsed, bool) {
	if language == nil || len(src) > language.maxSize() {
		return Parsed{}, false
	}
	parsed, ok := recent.Get(cacheKey{language, maphash.Bytes(textSeed, src)})
	return parsed, ok && bytes.Equal(parsed.Outline.Source, src)
}

// Remember keeps an outline, and what was derived with it, until newer ones need the room.
func Remember(o *Outline, derived any) {
	if o == nil {
		return
	}
	cost := nodeCost + 2*len(o.Source)
	o.Root.Walk(func(_, _ *Node) { cost += nodeCost })
	if o.mended != nil {
		cost *= 2
	}
	recent.Set(cacheKey{o.Language, maphash.Bytes(textSeed, o.Source)}, Parsed{o, derived}, cost)
}
