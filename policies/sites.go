package policies

import (
	"iter"
	"slices"
	"strings"
)

// SiteList is a set of sites' names, in a form that can be compared: sorted, and a line each.
type SiteList string

// ListSites makes a SiteList. No name is empty or has a line break.
func ListSites(names []string) SiteList {
	if len(names) == 0 {
		return ""
	}
	return SiteList(strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), "\n"))
}

// All yields the names.
func (l SiteList) All() iter.Seq[string] {
	return strings.FieldsFuncSeq(string(l), func(r rune) bool { return r == '\n' })
}

// AtSite is the stores of a site.
func (w *World) AtSite(site string) (stores Set) {
	for id := range w.Known.All() {
		if w.Stores[id].Site == site {
			stores.Add(id)
		}
	}
	return stores
}

// unserved is the allowed stores at those of a need's named sites that have no
// copy. A site that the rule no longer allows has none, and so asks for nothing.
func (w *World) unserved(need Need, holders Set) (stores Set) {
	if need.At == "" {
		return Set{}
	}
	for site := range need.At.All() {
		if there := w.AtSite(site).Intersect(need.Allowed); !there.Overlaps(holders) {
			stores = stores.Union(there)
		}
	}
	return stores
}
