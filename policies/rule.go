// Package policies holds gems' decisions as pure functions: which rule governs
// a path, where copies go, which are surplus, and what is repaired first. It
// does no I/O and reads no clock.
package policies

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

// DefaultRule names the rule of paths that no configured rule matches.
const DefaultRule = "default"

// Rule says how well the files that it matches are kept.
type Rule struct {
	Name string
	// Match holds doublestar patterns. With none, the rule matches every path.
	Match  []string
	Copies int
	// MinCopies is how far Copies may fall when the stores run out of room.
	MinCopies int
	// Sites is the least number of distinct sites among the copies.
	Sites int
	// Stores names the stores and pools allowed to hold the files. Empty allows
	// every store, and no pool.
	Stores []string
	// Derivable data can be made again, so it gives way first.
	Derivable bool
	// Evict lets a recipe stand in for a file's copies, once a trial has proved it.
	Evict bool
	// HostPrograms accepts a trial that used programs which the archive does not hold.
	HostPrograms bool
	// MaxRebuild, if set, bounds the wait for an evicted file.
	MaxRebuild time.Duration
	// PoolOnly lets volunteered stores hold every copy of a file.
	PoolOnly bool
	// Value multiplies what the loss of a file costs. Zero stands for 1.
	Value float64
	// ExpectPutEvery, if set, is how long the rule may go without a put before a person is called.
	ExpectPutEvery time.Duration
}

// Matches reports whether the rule's patterns cover path.
func (r Rule) Matches(path string) bool {
	return len(r.Match) == 0 || slices.ContainsFunc(r.Match, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, path)
	})
}

// Allows reports whether the named store may hold the rule's files.
func (r Rule) Allows(store string) bool {
	return len(r.Stores) == 0 || slices.Contains(r.Stores, store)
}

// mayMatchBelow reports whether a path inside folder could match.
func (r Rule) mayMatchBelow(folder string) bool {
	for _, pattern := range r.Match {
		for end := len(pattern); end > 0; {
			end = strings.LastIndexByte(pattern[:end], '/')
			if ok, _ := doublestar.Match(pattern[:max(end, 0)], folder); ok {
				return true
			}
		}
	}
	return false
}

// Rules are in the user's order: the first match wins.
type Rules []Rule

// ForFile names the rule of a file or link.
func (rules Rules) ForFile(path string) string {
	for _, r := range rules {
		if r.Matches(path) {
			return r.Name
		}
	}
	return DefaultRule
}

// ForFolder names the rule of a folder. A folder's name can tell as much as a
// file's, so one that may hold restricted files is restricted too.
func (rules Rules) ForFolder(path string) string {
	for _, r := range rules {
		if r.Matches(path) || len(r.Stores) > 0 && r.mayMatchBelow(path) {
			return r.Name
		}
	}
	return DefaultRule
}

// Below lists the rules that may govern a file inside a folder, and errs towards more.
func (rules Rules) Below(folder string) (below Rules) {
	for _, r := range rules {
		if r.Matches(folder) || r.mayMatchBelow(folder) {
			below = append(below, r)
		}
		if len(r.Match) == 0 || slices.ContainsFunc(r.Match, func(pattern string) bool {
			return path.Base(pattern) == "**" && doublestar.MatchUnvalidated(pattern, folder)
		}) {
			return below
		}
	}
	return append(below, Rule{Name: DefaultRule})
}
