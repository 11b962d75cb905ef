package state

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// caches hold decoded content. It is addressed by hash, so it never goes stale
// and says nothing about whether it is stored.
type caches struct {
	trees *cache[Hash, []DirEntry]
	facts *cache[partKey, *syntax.Facts]
}

func newCaches() caches {
	return caches{
		trees: newCache[Hash, []DirEntry](16 << 20),
		facts: newCache[partKey, *syntax.Facts](32 << 20),
	}
}

// cache drops the least recently used values past a budget of bytes.
type cache[K comparable, V any] struct {
	mu     sync.Mutex
	lru    *simplelru.LRU[K, weighed[V]]
	budget int
	used   int
}

type weighed[V any] struct {
	value V
	bytes int
}

func newCache[K comparable, V any](budget int) *cache[K, V] {
	c := &cache[K, V]{budget: budget}
	// NewLRU fails only for a size below one.
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ K, old weighed[V]) { c.used -= old.bytes })
	return c
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, ok := c.lru.Get(key)
	return held.value, ok
}

func (c *cache[K, V]) add(key K, value V, bytes int) {
	const overhead = 200
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lru.Contains(key) {
		return
	}
	c.lru.Add(key, weighed[V]{value, bytes + overhead})
	for c.used += bytes + overhead; c.used > c.budget; {
		c.lru.RemoveOldest()
	}
}
