package access

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
)

// scope is some paths with all that lies below them. None is inside another, and
// they are in the order of their contents.
type scope []client.Path

var everything = scope{""}

func (s scope) covers(path client.Path) bool {
	return slices.ContainsFunc(s, func(root client.Path) bool { return isInside(path, root) })
}

func (s scope) coversAll(paths []client.Path) bool {
	return !slices.ContainsFunc(paths, func(path client.Path) bool { return !s.covers(path) })
}

func (s scope) keep(paths []client.Path) []client.Path {
	return slices.DeleteFunc(slices.Clone(paths), func(path client.Path) bool { return !s.covers(path) })
}

// isInside takes no path with .. in it for part of a folder, though the archive would refuse it too.
func isInside(path, folder client.Path) bool {
	_, inside := path.Below(folder)
	return inside && (folder == "" || !strings.Contains(string(path), "/..") || path.Validate() == nil)
}

func (s scope) with(paths []client.Path) (merged scope) {
	all := slices.Concat(s, paths)
	slices.SortFunc(all, func(a, b client.Path) int { return cmp.Compare(a.Join("\x00"), b.Join("\x00")) })
	for _, path := range all {
		if len(merged) == 0 || !isInside(path, merged[len(merged)-1]) {
			merged = append(merged, path)
		}
	}
	return merged
}

// within is the part of the scope at or below a path.
func (s scope) within(path client.Path) scope {
	if s.covers(path) {
		return scope{path}
	}
	return slices.DeleteFunc(slices.Clone(s), func(root client.Path) bool { return !isInside(root, path) })
}

func (s scope) String() string {
	const shown = 5
	var names []string
	for _, path := range s[:min(len(s), shown)] {
		names = append(names, fmt.Sprintf("%q", path))
	}
	if len(s) > shown {
		names = append(names, fmt.Sprint(len(s)-shown, " more"))
	}
	return strings.Join(names, ", ")
}
