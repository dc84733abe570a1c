package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/internal/lazy"
	"github.com/gems-archive/gems/policies"
)

const (
	// MaxSimulatedSize and maxSimulatedFiles keep every sum of sizes within an int64.
	MaxSimulatedSize  = 500e9
	maxSimulatedFiles = 200_000
	maxFailures       = 100
	maxStrikes        = 1000
	maxSpread         = 5
	longestScenario   = 3650 * day
)

// someKey tells a file with content from one with only comments.
var someKey = lazy.Regexp(`(?m)^[^#\n]*:`)

// Scenario is an archive and what befalls it, for the simulator.
type Scenario struct {
	Config
	Name string
	// Each dataset has all the Files, and keeps them on the same stores.
	Datasets int
	Files    []FileKind
	// Bandwidth is the bytes a second that all copies share.
	Bandwidth int64
	Failures  []Failure
	// Away names the stores that are gone from the start.
	Away                 []string
	RepairFrom, Duration time.Duration
	StopAfterFailures    bool
}

// Fault makes an error that names the line of an entry.
type Fault func(format string, args ...any) error

// FileKind is files that are alike. Their sizes are log-normal, with median Size and σ Spread.
type FileKind struct {
	Fault  Fault
	Rule   string
	Count  int
	Size   int64
	Spread float64
	// Copies or Stores, if set, say what copies there are at the start.
	Copies int
	Stores []string
	// Packed, if set, is how many files each of them stands for.
	Packed int64
}

// FailureKind is what happens to a store.
type FailureKind string

// The kinds of failure.
const (
	Death  FailureKind = "death"
	Outage FailureKind = "outage"
	Rot    FailureKind = "rot"
)

// Failure strikes Count of its stores, or a Share of them, or else all.
type Failure struct {
	Fault Fault
	Kind  FailureKind
	Count int
	Share float64
	// It strikes At a time, or AfterCopying a share of the bytes that needed repair after the failure before.
	At           time.Duration
	AfterCopying float64
	// It strikes some Times, Every so long.
	Times int
	Every time.Duration
	// Lasts is an outage's length, and Damage the share of copies that rot spoils.
	Lasts  time.Duration
	Damage float64

	stores []value
}

type scenarioDocument struct {
	Place             place
	Stores            []storeGroupEntry `key:"stores"`
	Rules             []ruleEntry       `key:"rules"`
	Repair            repairEntry       `key:"repair"`
	Datasets          value             `key:"datasets"`
	Files             []fileKindEntry   `key:"files"`
	Bandwidth         value             `key:"bandwidth"`
	Failures          []failureEntry    `key:"failures"`
	RepairFrom        value             `key:"repair_from"`
	Duration          value             `key:"duration"`
	StopAfterFailures value             `key:"stop_after_failures"`
}

type storeGroupEntry struct {
	Place    place
	Name     value `key:"name"`
	Count    value `key:"count"`
	Site     value `key:"site"`
	Capacity value `key:"capacity"`
	Grace    value `key:"grace"`
}

type fileKindEntry struct {
	Place  place
	Path   value `key:"path"`
	Count  value `key:"count"`
	Size   value `key:"size"`
	Spread value `key:"spread"`
	Copies value `key:"copies"`
}

type failureEntry struct {
	Place        place
	Kind         value   `key:"kind"`
	Stores       []value `key:"stores"`
	Count        value   `key:"count"`
	At           value   `key:"at"`
	AfterCopying value   `key:"after_copying"`
	Times        value   `key:"times"`
	Every        value   `key:"every"`
	Lasts        value   `key:"lasts"`
	Damage       value   `key:"damage"`
}

// LoadScenario is ParseScenario for a file. It returns fs.ErrNotExist if there is none.
func LoadScenario(path string, partial bool) (Scenario, error) {
	data, err := readHead(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Scenario{}, err
	} else if err != nil {
		return Scenario{}, place{source: path}.errorf("cannot read the scenario (%v); check the path and its permissions", errors.Unwrap(err))
	}
	return ParseScenario(path, data, partial)
}

// ParseScenario reads and checks a scenario. A partial one needs no stores or files.
func ParseScenario(source string, data []byte, partial bool) (Scenario, error) {
	doc, err := decodeAs[scenarioDocument](source, data, true)
	if !someKey().Match(data) || err == nil && !partial && (len(doc.Stores) == 0 || len(doc.Files) == 0) {
		err = place{source: source}.errorf("a scenario needs stores and files, like `stores: [{name: disk, count: 5}]` and `files: [{path: raw/a, count: 100, size: 1GB}]`")
	}
	if err != nil {
		return Scenario{}, err
	}
	// The audits and gc keep the schedules of a configuration that sets none.
	defaults, err := (&document{StateDir: value{text: "/state"}, Stores: []storeEntry{{Name: value{text: "any"}, URL: value{text: "/store"}}}}).config("/")
	if err != nil {
		return Scenario{}, err
	}
	c := &checker{}
	s := Scenario{
		Name: source, Config: Config{File: source, Repair: c.repair(doc.Repair), Rules: c.rules(doc.Rules, defaultMaxRebuild), writtenRules: doc.Rules},
		Datasets:          read(c, doc.Datasets, countUpTo(maxSimulatedFiles), 1),
		Bandwidth:         read(c, doc.Bandwidth, parseBandwidth, 100e6),
		RepairFrom:        read(c, doc.RepairFrom, ParseDuration, 0),
		Duration:          read(c, doc.Duration, parsePositiveDuration, longestScenario),
		StopAfterFailures: read(c, doc.StopAfterFailures, parseBool, false),
	}
	s.Audit, s.GC = defaults.Audit, defaults.GC
	s.Stores, s.Files = c.storeGroups(doc.Stores, s.Repair.Grace), c.fileKinds(doc.Files, s)
	for i, e := range doc.Failures {
		if s.Failures = append(s.Failures, c.failure(e, s.Duration)); i == maxFailures {
			c.failf(e.Place, "%d failures are more than the limit of %d", len(doc.Failures), maxFailures)
		}
	}
	if s.Bandwidth == 0 {
		c.failf(doc.Bandwidth.place, "must be more than 0")
	} else if s.Duration > longestScenario {
		c.failf(doc.Duration.place, "it is over the limit of 10 years")
	}
	if c.err == nil && !partial {
		c.err = s.CheckRules(nil)
	}
	return s, c.err
}

// SimulatedStore is a store with a directory's defaults, on a site of its own.
func SimulatedStore(name string, grace time.Duration) Store {
	return Store{Name: name, URL: name, Site: name, Kind: KindDir, Grace: grace, Transfers: defaultTransfers, StallTimeout: time.Hour}
}

func (c *checker) storeGroups(entries []storeGroupEntry, grace time.Duration) (stores []Store) {
	for _, e := range entries {
		c.require(e.Place, "name", e.Name)
		for i := range read(c, e.Count, countUpTo(MaxStores), 1) {
			name := read(c, e.Name, parseStoreName, "")
			if e.Count.given() {
				name += fmt.Sprint(i + 1)
			}
			s := SimulatedStore(name, read(c, e.Grace, ParseDuration, grace))
			s.Site, s.Capacity = read(c, e.Site, parseLabel, name), read(c, e.Capacity, parseCapacity, 0)
			if len(stores) == MaxStores {
				c.failf(e.Place, "the stores are more than the limit of %d", MaxStores)
				return stores
			} else if slices.ContainsFunc(stores, func(earlier Store) bool { return strings.EqualFold(name, earlier.Name) }) {
				c.failf(e.Name.place, "there is already a store named %q; rename one", name)
			}
			stores = append(stores, s)
		}
	}
	return stores
}

func (c *checker) fileKinds(entries []fileKindEntry, s Scenario) (kinds []FileKind) {
	total := 0
	for _, e := range entries {
		c.require(e.Place, "path", e.Path)
		c.require(e.Place, "size", e.Size)
		kind := FileKind{
			Fault: e.Place.errorf, Rule: s.Rules.ForFile(strings.TrimLeft(e.Path.text, "/")), Count: read(c, e.Count, countUpTo(maxSimulatedFiles), 1),
			Size: read(c, e.Size, ParseSize, 0), Spread: read(c, e.Spread, parseNumber, 0), Copies: read(c, e.Copies, countUpTo(policies.MaxCopies), 0),
		}
		switch total += kind.Count * s.Datasets; {
		case total > maxSimulatedFiles:
			c.failf(e.Place, "with these, the datasets have more files than the limit of %d", maxSimulatedFiles)
		case kind.Size < 1 || kind.Size > MaxSimulatedSize:
			c.failf(e.Size.place, "a size is from 1B to 500GB")
		case kind.Spread < 0 || kind.Spread > maxSpread:
			c.failf(e.Spread.place, "a spread is from 0, for equal sizes, to %d", maxSpread)
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

func (c *checker) failure(e failureEntry, duration time.Duration) Failure {
	c.require(e.Place, "kind", e.Kind)
	f := Failure{
		Fault: e.Place.errorf, Kind: FailureKind(strings.ToLower(strings.TrimSpace(e.Kind.text))), stores: e.Stores,
		At: read(c, e.At, ParseDuration, 0), AfterCopying: read(c, e.AfterCopying, parsePositiveShare, 0),
		Times: read(c, e.Times, countUpTo(maxStrikes), 1), Every: read(c, e.Every, parsePositiveDuration, 0),
		Lasts: read(c, e.Lasts, parsePositiveDuration, 0), Damage: read(c, e.Damage, parsePositiveShare, 0),
	}
	if strings.Contains(e.Count.text, "%") {
		f.Share = read(c, e.Count, parsePositiveShare, 0)
	} else {
		f.Count = read(c, e.Count, countUpTo(MaxStores), 0)
	}
	switch {
	case f.Kind != Death && f.Kind != Outage && f.Kind != Rot:
		c.failf(e.Kind.place, "%.40q is not one of death, outage, rot", e.Kind.text)
	case e.Stores == nil && !e.Count.given():
		c.failf(e.Place, "it strikes no store; give stores, count or both")
	case e.At.given() == e.AfterCopying.given():
		c.failf(e.Place, "say when it strikes, with one of at and after_copying")
	case f.At > duration:
		c.failf(e.At.place, "it comes after the end of the scenario; make it earlier, or raise duration")
	case e.Lasts.given() != (f.Kind == Outage):
		c.failf(e.Place, "an outage needs lasts, and no other kind takes it")
	case e.Damage.given() != (f.Kind == Rot):
		c.failf(e.Place, "rot needs damage, and no other kind takes it")
	case e.Every.given() != e.Times.given() || e.Every.given() && f.Kind == Death:
		c.failf(e.Place, "every and times go together, and repeat only an outage or rot")
	case e.Every.given() && f.Every <= f.Lasts:
		c.failf(e.Every.place, "the outage comes again before it has ended; make every longer than lasts")
	}
	return f
}

func parsePositiveShare(text string) (float64, error) {
	share, err := parseShare(text)
	if err == nil && share == 0 {
		err = errors.New("must be more than 0%")
	}
	return share, err
}

// Among is the stores that the failure may strike, by their positions. It names
// stores, sites, or the stores that one name and a count made.
func (f Failure) Among(stores []Store) (among policies.Set, err error) {
	for _, v := range f.stores {
		var named policies.Set
		var names []string
		_, exact := (&Config{Stores: stores}).Store(v.text)
		for i, s := range stores {
			if names = append(names, s.Name, s.Site); s.Name == v.text || !exact && (s.Site == v.text || strings.TrimRight(s.Name, "0123456789") == v.text) {
				named.Add(policies.StoreID(i))
			}
		}
		if among = among.Union(named); named.Empty() {
			return policies.Set{}, v.errorf("there is no store or site named %.64q; did you mean %q?", v.text, nearest(v.text, names))
		}
	}
	return cmp.Or(among, policies.Below(len(stores))), nil
}
