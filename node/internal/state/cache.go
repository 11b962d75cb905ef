package state

import (
	"reflect"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// caches hold decoded content. It is addressed by hash, or changes only in a purge, so it does not go stale
// and says nothing about whether it is stored.
type caches struct {
	objects  *cache.Cache[string, unpacked]
	trees    *gitobj.Folders
	facts    *cache.Cache[partKey, *syntax.Facts]
	settings *cache.Cache[settingsKey, any]
	spans    *cache.Cache[spanKey, *span]
}

type settingsKey struct {
	folder gitobj.Entry
	kind   reflect.Type
}

func newCaches() *caches {
	return &caches{
		objects:  cache.New[string, unpacked](8 << 20),
		trees:    gitobj.NewFolders(16 << 20),
		facts:    cache.New[partKey, *syntax.Facts](16 << 20),
		settings: cache.New[settingsKey, any](4 << 20),
		spans:    cache.New[spanKey, *span](4 << 20),
	}
}

// clear is for when history may have been rewritten.
func (c *caches) clear() {
	c.objects.Purge()
	c.trees.Purge()
	c.facts.Purge()
	c.settings.Purge()
	c.spans.Purge()
}

// Settings returns what load makes of one folder of a tree, and remembers it for
// every tree in which that folder is the same. load must read nothing outside the
// folder and be the only source of a T, and nobody may change its result.
func Settings[T any](t gitobj.Tree, folder string, load func() (T, error)) (T, error) {
	const usualSize = 16 << 10
	c, stored := t.Reader().(*content)
	if !stored {
		return load()
	}
	entry, err := t.Entry(folder)
	if err != nil {
		var none T
		return none, err
	}
	key := settingsKey{entry, reflect.TypeFor[T]()}
	if known, ok := c.caches.settings.Get(key); ok {
		return known.(T), nil
	}
	loaded, err := load()
	if err == nil {
		c.caches.settings.Set(key, loaded, usualSize)
	}
	return loaded, err
}
