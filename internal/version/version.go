// Package version names this build.
package version

import "runtime/debug"

// release is set by .ci/release, through the linker.
var release string

// String is a release's version, or else what the Go toolchain has stamped.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
