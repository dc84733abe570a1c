package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/gems-archive/gems/internal/lazy"
	"github.com/gems-archive/gems/policies"
)

const (
	maxRules         = 1000
	maxPatternLength = 1024
	// maxPatternGroups bounds matching, which tries every mix of alternatives.
	maxPatternGroups = 4
)

var windowsSeparator = lazy.Regexp(`\\(\*\*|[\pL\pN])`)

// parsePattern spells a pattern as archive paths are spelled.
func parsePattern(text string) (string, error) {
	if len(text) > maxPatternLength || strings.Count(text, "{") > maxPatternGroups {
		return "", fmt.Errorf("a pattern is limited to %d bytes and %d {…} groups; split it", maxPatternLength, maxPatternGroups)
	}
	if strings.HasSuffix(text, "/") {
		text += "**"
	}
	pattern := strings.TrimPrefix(path.Clean("/"+text), "/")
	switch {
	case strings.HasPrefix(text, "!"):
		return "", errors.New("a pattern cannot be negated; put a rule for the exceptions first")
	case strings.TrimSpace(text) != text:
		return "", fmt.Errorf("%q starts or ends with a space; remove it", text)
	case windowsSeparator().MatchString(text):
		return "", fmt.Errorf("%q has a backslash; separate folders with /", text)
	case pattern == "" || slices.Contains(strings.Split(text, "/"), "..") || !doublestar.ValidatePattern(pattern):
		return "", fmt.Errorf(`%q is not a valid pattern; write it like "raw/**" or "**/*.{tif,png}"`, text)
	}
	return pattern, nil
}

func parseValue(text string) (float64, error) {
	value, err := parseNumber(text)
	if err != nil || value < 1/maxNumber {
		return 0, fmt.Errorf("%.40q is not a number from %g to %g; write 10 for files that are worth ten ordinary ones", text, 1/maxNumber, maxNumber)
	}
	return value, nil
}

func (c *checker) rule(e ruleEntry, position int, maxRebuild time.Duration) policies.Rule {
	c.require(e.Place, "copies", e.Copies)
	count := countUpTo(policies.MaxCopies)
	r := policies.Rule{
		Name:           read(c, e.Name, parseLabel, fmt.Sprint("rule-", position)),
		Copies:         read(c, e.Copies, count, 0),
		Sites:          read(c, e.Sites, count, 1),
		Derivable:      read(c, e.Derivable, parseBool, false),
		Value:          read(c, e.Value, parseValue, 0),
		ExpectPutEvery: read(c, e.ExpectPutEvery, parsePositiveDuration, 0),
		Evict:          read(c, e.Evict, parseBool, false),
		HostPrograms:   read(c, e.HostPrograms, parseBool, false),
		PoolOnly:       read(c, e.PoolOnly, parseBool, false),
	}
	if !r.Evict {
		maxRebuild = 0
	}
	r.MaxRebuild = read(c, e.MaxRebuild, parsePositiveDuration, maxRebuild)
	r.MinCopies = read(c, e.MinCopies, count, r.Copies)
	for _, pattern := range e.Match {
		r.Match = append(r.Match, read(c, pattern, parsePattern, ""))
	}
	for _, store := range e.Stores {
		if slices.Contains(r.Stores, store.text) || len(r.Stores) == MaxStores {
			c.failf(store.place, "list each store once, and at most %d", MaxStores)
			break
		}
		r.Stores = append(r.Stores, read(c, store, parseStoreName, ""))
	}
	switch {
	case strings.EqualFold(r.Name, policies.DefaultRule):
		c.failf(e.Name.place, "%q is the name of the built-in rule; choose another", policies.DefaultRule)
	case r.MinCopies > r.Copies:
		c.failf(e.MinCopies.place, "rule %q has min_copies %d above copies %d; lower it", r.Name, r.MinCopies, r.Copies)
	case r.Sites > r.Copies:
		c.failf(e.Sites.place, "rule %q can never be met: %d sites need as many copies, but copies is %d", r.Name, r.Sites, r.Copies)
	}
	return r
}

// rules reads the entries. maxRebuild is the default for those that evict.
func (c *checker) rules(entries []ruleEntry, maxRebuild time.Duration) policies.Rules {
	var rules policies.Rules
	for i, e := range entries {
		if i == maxRules {
			c.failf(e.Place, "%d rules are more than the limit of %d", len(entries), maxRules)
			break
		}
		r := c.rule(e, i+1, maxRebuild)
		if slices.ContainsFunc(rules, func(earlier policies.Rule) bool { return strings.EqualFold(r.Name, earlier.Name) }) {
			c.failf(cmp.Or(e.Name.place, e.Place), "there is already a rule named %q; rename one", r.Name)
		}
		if i > 0 && (len(rules[i-1].Match) == 0 || slices.Contains(rules[i-1].Match, "**")) {
			c.failf(e.Place, "rule %q can never be reached, because rule %q before it matches every path; move that one last", r.Name, rules[i-1].Name)
		}
		rules = append(rules, r)
	}
	return rules
}

// CheckRules refuses a rule that the stores can never meet. The dropped stores,
// which the catalog knows but the file no longer lists, count as present, and a
// pool counts as full.
func (c *Config) CheckRules(dropped []Store) error {
	siteOf := map[string]string{}
	for _, s := range slices.Concat(dropped, c.Stores) {
		if s.Pool == "" {
			siteOf[s.Name] = cmp.Or(s.Site, s.Name)
		}
	}
	for i, r := range c.Rules {
		var written ruleEntry
		if i < len(c.writtenRules) {
			written = c.writtenRules[i]
		}
		written.Place = cmp.Or(written.Place, place{source: c.File, key: fmt.Sprintf("rules[%d]", i)})
		if err := cmp.Or(c.checkNames(r, written, siteOf), c.checkReach(r, written, siteOf)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) checkNames(r policies.Rule, written ruleEntry, siteOf map[string]string) error {
	names := slices.Sorted(maps.Keys(siteOf))
	for _, p := range c.Pools {
		names = append(names, p.Name)
	}
	for i, name := range r.Stores {
		if !slices.Contains(names, name) && len(names) > 0 {
			at := written.Place
			if i < len(written.Stores) {
				at = written.Stores[i].place
			}
			return at.errorf("rule %q names the unknown store %q; did you mean %q?", r.Name, name, nearest(name, names))
		}
	}
	return nil
}

func (c *Config) checkReach(r policies.Rule, written ruleEntry, siteOf map[string]string) error {
	var allowed, sites []string
	for _, name := range slices.Sorted(maps.Keys(siteOf)) {
		if len(r.Stores) == 0 || slices.Contains(r.Stores, name) {
			allowed, sites = append(allowed, name), append(sites, siteOf[name])
		}
	}
	own := len(allowed)
	stores := own
	for _, p := range c.Pools {
		if !slices.Contains(r.Stores, p.Name) {
			continue
		}
		stores, allowed = stores+p.MaxServers, append(allowed, fmt.Sprintf("up to %d in %s", p.MaxServers, p.Name))
		sites = append(sites, p.Member.Site)
	}
	sites = slices.Compact(slices.Sorted(slices.Values(sites)))
	switch reach := min(len(sites), r.Copies); {
	case own == 0 && stores > 0 && !r.PoolOnly:
		return written.Place.errorf(
			"rule %q names only pools, whose servers may all vanish; add a store of your own to its stores, or accept that with `pool_only: true`", r.Name)
	case r.Copies > stores:
		return cmp.Or(written.Copies.place, written.Place).errorf(
			"rule %q can never be met: %d copies need as many stores, but it can use only %d (%s); add a store or lower copies",
			r.Name, r.Copies, stores, strings.Join(allowed, ", "))
	case r.Sites > reach:
		return cmp.Or(written.Sites.place, written.Place).errorf(
			"rule %q can never be met: it asks for %d sites, but its copies can reach only %d (%s); add a store at another site or lower sites",
			r.Name, r.Sites, reach, strings.Join(sites, ", "))
	}
	return nil
}
