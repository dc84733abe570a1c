// Package version names the build that is running.
package version

import "runtime/debug"

// String returns the module version, which Go derives from the tag or commit,
// or "devel" where the build recorded none.
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}
