//go:build !linux

package disk

import (
	"errors"
	"os"
)

// allocate needs Linux, so other systems keep no reserve.
func allocate(*os.File, int64) error { return errors.ErrUnsupported }
