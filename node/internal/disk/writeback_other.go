//go:build !linux

package disk

import "context"

// LimitWriteback has nothing to do outside Linux.
func LimitWriteback(context.Context, string) {}
