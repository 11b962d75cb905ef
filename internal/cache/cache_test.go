package cache

import "testing"

func TestTheBudgetHoldsAndNoValueIsStale(t *testing.T) {
	const size = 1000
	c := New[int, string](10 * (size + overhead))
	for range 3 {
		for key := range 10 {
			c.Set(key, "old", size)
		}
	}
	c.Get(0)
	c.Set(10, "new", size)
	c.Set(2, "too large to keep", 10*size)
	for key, want := range map[int]string{0: "old", 1: "", 2: "", 3: "old", 10: "new"} {
		if got, _ := c.Get(key); got != want {
			t.Errorf("key %d has %q, want %q", key, got, want)
		}
	}
}

func TestACountedCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	c := NewCounted[string, int](2)
	c.Add("purged", 1)
	c.Purge()
	c.Add("used", 2)
	c.Add("peeked", 3)
	c.GetOrAdd("used", func() int { return -1 })
	c.Peek("peeked")
	c.GetOrAdd("new", func() int { return 4 })
	for key, want := range map[string]int{"purged": 0, "used": 2, "peeked": 0, "new": 4} {
		if got, _ := c.Peek(key); got != want {
			t.Errorf("%s has %d, want %d", key, got, want)
		}
	}
}
