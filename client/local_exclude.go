package client

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// exclusion is one pattern of --exclude.
type exclusion struct {
	pattern string
	// anchored patterns had a slash before their end, and match the whole relative
	// path. The others match a name at any depth.
	anchored bool
	// foldersOnly patterns ended in a slash.
	foldersOnly bool
}

type exclusions []exclusion

func parseExclusions(patterns []string) (exclusions, error) {
	var parsed exclusions
	for _, typed := range patterns {
		pattern, foldersOnly := strings.CutSuffix(typed, "/")
		anchored := strings.Contains(pattern, "/")
		pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
		if pattern == "" || !doublestar.ValidatePattern(pattern) {
			return nil, Errorf(CodeUsage, "cannot exclude %q: it is not a valid pattern; write one such as \"*.tmp\" or \"scratch/**\"", typed)
		}
		parsed = append(parsed, exclusion{pattern: pattern, anchored: anchored, foldersOnly: foldersOnly})
	}
	return parsed, nil
}

func (all exclusions) match(rel Path, kind Kind) bool {
	return slices.ContainsFunc(all, func(e exclusion) bool {
		subject := rel.Base()
		if e.anchored {
			subject = string(rel)
		}
		return (kind == KindFolder || !e.foldersOnly) && doublestar.MatchUnvalidated(e.pattern, subject)
	})
}

// Excluder returns a test for patterns of the kind that UploadOptions.Exclude holds.
func Excluder(patterns []string) (func(rel Path, kind Kind) bool, error) {
	parsed, err := parseExclusions(patterns)
	return parsed.match, err
}
