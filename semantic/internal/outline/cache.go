package outline

import (
	"bytes"
	"hash/maphash"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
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
	cost    int
}

type cacheKey struct {
	language *Language
	hash     uint64
}

type cache struct {
	seed    maphash.Seed
	mu      sync.Mutex
	entries *simplelru.LRU[cacheKey, Parsed]
	cost    int
}

var recent = sync.OnceValue(func() *cache {
	c := &cache{seed: maphash.MakeSeed()}
	// The only error is for a size below one.
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, p Parsed) { c.cost -= p.cost })
	return c
})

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
	c := recent()
	key := cacheKey{language, maphash.Bytes(c.seed, src)}
	c.mu.Lock()
	parsed, ok := c.entries.Get(key)
	c.mu.Unlock()
	return parsed, ok && bytes.Equal(parsed.Outline.Source, src)
}

// Remember keeps an outline, and what was derived with it, until newer ones need the room.
func Remember(o *Outline, derived any) {
	if o == nil {
		return
	}
	parsed := Parsed{Outline: o, Derived: derived, cost: nodeCost + 2*len(o.Source)}
	o.Root.Walk(func(_, _ *Node) { parsed.cost += nodeCost })
	if parsed.cost > cacheBudget/4 {
		return
	}
	c := recent()
	key := cacheKey{o.Language, maphash.Bytes(c.seed, o.Source)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, parsed)
	for c.cost += parsed.cost; c.cost > cacheBudget; {
		c.entries.RemoveOldest()
	}
}
