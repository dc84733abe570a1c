package policies

import (
	"cmp"
	"math"
	"slices"
)

// Unlimited is the Limit of a store whose size is not known.
const Unlimited = math.MaxInt64 / 2

// Store is what the policies know of a store.
type Store struct {
	Name, Site string
	// Pool names the pool of a volunteered store.
	Pool string
	// Used is what gems holds there, and Limit how far its data may grow.
	Used, Limit int64
	Priced      bool
	// Hazard is how often a year it is expected to lose a given copy.
	Hazard float64
}

// Room is what data may still take. It is negative past the limit.
func (s Store) Room() int64 { return s.Limit - s.Used }

// Fullness is the share of the limit that would be used with extra bytes more.
func (s Store) Fullness(extra int64) float64 { return float64(s.Used+extra) / float64(max(s.Limit, 1)) }

// World is the rules and the state of the stores at one moment.
type World struct {
	Rules  Rules
	Stores [MaxStores]Store
	// Known holds every store that has not been forgotten.
	Known Set
	// Only the copies on Reachable stores count.
	Reachable Set
	// InGrace stores are unreachable, but may be back soon.
	InGrace Set
	// Habitual ones are away for no longer than they often are.
	Habitual Set
	// Refusing stores answered a write with "full" or "read-only".
	Paused, Draining, Refusing Set
	// Volunteered stores were found through a pool. Anybody may run one.
	Volunteered Set
	// Scratch stores purge old files, and Expiring ones will soon purge their marker.
	Scratch, Expiring Set
	// Crowded stores have too many files to take data, and Exhausted ones even entries.
	Crowded, Exhausted Set
}

// InService is the reachable stores that are neither paused nor draining.
func (w *World) InService() Set { return w.Reachable.Without(w.Paused.Union(w.Draining)) }

// Writable is the stores that may be sent something now.
func (w *World) Writable() Set { return w.InService().Without(w.Refusing) }

// Load is Fullness for comparing stores. One with no known limit counts as being
// as large as the largest that has one.
func (w *World) Load(id StoreID, extra int64) float64 {
	if s := w.Stores[id]; s.Limit != Unlimited {
		return s.Fullness(extra)
	}
	return w.Stores[id].load(extra, w.largestLimit())
}

func (s Store) load(extra, largest int64) float64 {
	if s.Limit == Unlimited {
		s.Limit = largest
	}
	return s.Fullness(extra)
}

func (w *World) largestLimit() (largest int64) {
	for id := range w.Known.All() {
		largest = max(largest, w.Stores[id].Limit%Unlimited)
	}
	return largest
}

// Names lists the stores of a set.
func (w *World) Names(set Set) []string {
	var names []string
	for id := range set.All() {
		names = append(names, w.Stores[id].Name)
	}
	return names
}

// SiteOf is the stores that share a site with this one, itself included.
func (w *World) SiteOf(id StoreID) Set { return w.beside(id, w.Known) }

// beside is a store and those among some others that share its site.
func (w *World) beside(id StoreID, among Set) Set {
	site := Only(id)
	for other := range among.Intersect(w.Known).All() {
		if w.Stores[other].Site == w.Stores[id].Site {
			site.Add(other)
		}
	}
	return site
}

// Sites counts the distinct sites in a set.
func (w *World) Sites(set Set) int {
	sites := make([]string, 0, 8)
	for id := range set.All() {
		if site := w.Stores[id].Site; !slices.Contains(sites, site) {
			sites = append(sites, site)
		}
	}
	return len(sites)
}

// MaxCopies is the highest count that a record or the catalog can hold.
const MaxCopies = math.MaxUint8

// Demand is one reason to keep a blob: files under a rule, with their own count
// if Copies is not zero.
type Demand struct {
	Rule   string `json:"rule"`
	Copies int    `json:"copies,omitzero"`
	// Floor is the count that evicted files, which are made from these, rely on.
	Floor int `json:"floor,omitzero"`
	// Derived files have a recipe that has passed its trial.
	Derived bool `json:"derived,omitzero"`
	// At has the sites where replicate has asked for a copy.
	At SiteList `json:"at,omitzero"`
}

// Need is a Demand in numbers.
type Need struct {
	Copies, MinCopies, Sites int
	Allowed                  Set
	Derivable                bool
	Value                    float64
	// PoolOnly needs can be met by volunteered stores alone.
	PoolOnly bool
	// At has the sites that each need one of the copies.
	At SiteList
}

// Need resolves a demand. A rule that is no longer configured allows no store,
// so its data neither spreads nor is trimmed until it has a rule again.
func (w *World) Need(d Demand) Need {
	need := Need{Copies: 1, MinCopies: 1, Sites: 1, Value: 1}
	if i := slices.IndexFunc(w.Rules, func(r Rule) bool { return r.Name == d.Rule }); i >= 0 {
		r := w.Rules[i]
		need = Need{Copies: r.Copies, MinCopies: r.MinCopies, Sites: r.Sites, Derivable: r.Derivable, Value: cmp.Or(r.Value, 1)}
		need.Allowed, need.PoolOnly = w.allowed(r), r.PoolOnly
	} else if d.Rule == DefaultRule {
		need.Allowed, need.Copies = w.Trusted(), 3
		if need.Allowed.Len() < 3 {
			need.Copies = 2
		}
		need.MinCopies = need.Copies
	}
	if d.Copies > 0 {
		need.Copies, need.MinCopies, need.Sites = d.Copies, d.Copies, min(need.Sites, d.Copies)
	}
	need.Copies, need.MinCopies = max(need.Copies, d.Floor), max(need.MinCopies, d.Floor)
	need.Derivable, need.At = need.Derivable || d.Derived, d.At
	return need
}

// Trusted is the stores that an operator has named one by one.
func (w *World) Trusted() Set { return w.Known.Without(w.Volunteered) }

// allowed holds a pool's members only if the rule names the pool.
func (w *World) allowed(r Rule) (allowed Set) {
	if len(r.Stores) == 0 {
		return w.Trusted()
	}
	for id := range w.Known.All() {
		if r.Allows(cmp.Or(w.Stores[id].Pool, w.Stores[id].Name)) {
			allowed.Add(id)
		}
	}
	return allowed
}

// inUse is every store but the members of pools that no rule names.
func (w *World) inUse() Set {
	used := w.Trusted()
	for i := 0; i < len(w.Rules) && used != w.Known; i++ {
		used = used.Union(w.allowed(w.Rules[i]))
	}
	return used
}

// Anchored reports whether these copies do not all depend on volunteers, or may.
func (w *World) Anchored(need Need, holders Set) bool {
	return need.PoolOnly || !holders.Intersect(need.Allowed).Without(w.Volunteered).Empty()
}

// Meets reports whether copies on these stores satisfy the need.
func (w *World) Meets(need Need, holders Set) bool {
	holders = holders.Intersect(need.Allowed)
	return holders.Len() >= need.Copies && w.Anchored(need, holders) && (need.Sites <= 1 || w.Sites(holders) >= need.Sites) &&
		w.unserved(need, holders).Empty()
}

// Reduced is the need under disk pressure.
func (n Need) Reduced() Need {
	n.Copies = n.MinCopies
	return n
}
