//go:build !linux || !cgo

package disk

// OutlastFullDisk needs Linux and cgo.
func (Floor) OutlastFullDisk() (stop func()) { return func() {} }
