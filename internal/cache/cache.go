// Package cache keeps recently used values, up to a budget of bytes or a count.
package cache

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// overhead is what a key costs beside its value.
const overhead = 200

// Cache drops the least recently used values first. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu     sync.Mutex
	lru    *simplelru.LRU[K, weighed[V]]
	budget int
	used   int
}

type weighed[V any] struct {
	value V
	bytes int
}

// New returns a cache that holds about budget bytes. Fill it with Set.
func New[K comparable, V any](budget int) *Cache[K, V] {
	c := &Cache[K, V]{budget: budget}
	// NewLRU fails only for a size below one.
	c.lru, _ = simplelru.NewLRU(math.MaxInt, func(_ K, old weighed[V]) { c.used -= old.bytes })
	return c
}

// NewCounted returns a cache that holds count values, whatever their size. Fill it with Add.
func NewCounted[K comparable, V any](count int) *Cache[K, V] {
	return New[K, V](count * overhead)
}

// Get returns the key's value, if it is kept.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, ok := c.lru.Get(key)
	return held.value, ok
}

// Peek is a Get that does not count as a use.
func (c *Cache[K, V]) Peek(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, ok := c.lru.Peek(key)
	return held.value, ok
}

// Add keeps a value whose size does not count.
func (c *Cache[K, V]) Add(key K, value V) {
	c.Set(key, value, 0)
}

// GetOrAdd returns the key's value, and adds one from create if none is kept. The cache is locked while create runs.
func (c *Cache[K, V]) GetOrAdd(key K, create func() V) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, ok := c.lru.Get(key); ok {
		return held.value
	}
	value := create()
	c.set(key, value, 0)
	return value
}

// Purge drops every value.
func (c *Cache[K, V]) Purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lru.Purge()
}

// Set keeps a value, unless it would push out many others.
func (c *Cache[K, V]) Set(key K, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(key, value, bytes)
}

// SetAll makes several calls of set, with no Get in between.
func (c *Cache[K, V]) SetAll(each func(set func(key K, value V, bytes int))) {
	c.mu.Lock()
	defer c.mu.Unlock()
	each(c.set)
}

func (c *Cache[K, V]) set(key K, value V, bytes int) {
	c.lru.Remove(key)
	if bytes > c.budget/4 {
		return
	}
	c.lru.Add(key, weighed[V]{value, bytes + overhead})
	c.used += bytes + overhead
	for c.used > c.budget {
		c.lru.RemoveOldest()
	}
}
