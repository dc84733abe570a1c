package sim

import (
	"sync"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/policies"
)

// object is a blob or a journal entry, of which only the size is kept.
type object struct {
	name string
	hash blob.Hash
	size int64
	// files is how many files it stands for: none for a journal entry.
	files int64
	need  policies.Need
	// present has the stores that hold it, and rotten those whose bytes are wrong.
	present, rotten policies.Set
}

// Tally is how the files stand.
type Tally struct {
	// AtRisk files survive, but their rule is not met by intact copies in reach.
	AtRisk              int64 `json:"at_risk"`
	IrreplaceableAtRisk int64 `json:"irreplaceable_at_risk"`
	// A lost file has no intact copy, even on a store that will return.
	IrreplaceableLost int64 `json:"irreplaceable_lost"`
	DerivableLost     int64 `json:"derivable_lost"`
	// MissingBytes is what has to be copied until no file is at risk.
	MissingBytes int64 `json:"missing_bytes"`
	// UsedBytes counts every copy on the stores that have not died.
	UsedBytes int64 `json:"used_bytes"`
}

// world is the truth, which the catalog learns only by asking the stores. A
// run's figures come from here, so a mistake in the catalog cannot flatter them.
type world struct {
	// mu guards what the stores change, as the roles call several at once.
	mu      sync.Mutex
	layout  policies.World
	objects []*object
	byName  map[string]*object
	// A dead store is also down.
	down, dead policies.Set
	tally      Tally
}

func (w *world) intact(o *object) policies.Set { return o.present.Without(o.rotten.Union(w.dead)) }

// count adds an object to the tally, or with a sign of -1 takes it out.
func (w *world) count(o *object, sign int64) {
	if o.files == 0 {
		return
	}
	t, files, intact := &w.tally, sign*o.files, w.intact(o)
	t.UsedBytes += sign * o.size * int64(o.present.Without(w.dead).Len())
	switch inReach := intact.Without(w.down); {
	case intact.Empty() && o.need.Derivable:
		t.DerivableLost += files
	case intact.Empty():
		t.IrreplaceableLost += files
	case !w.layout.Meets(o.need, inReach):
		t.MissingBytes += sign * o.size * int64(max(o.need.Copies-inReach.Len(), 1))
		if t.AtRisk += files; !o.need.Derivable {
			t.IrreplaceableAtRisk += files
		}
	}
}

// recount is needed after any change but those of set.
func (w *world) recount() {
	w.tally = Tally{}
	for _, o := range w.objects {
		w.count(o, 1)
	}
}

// set writes a good copy of an object to a store, or deletes the copy.
func (w *world) set(o *object, id policies.StoreID, present bool) {
	w.count(o, -1)
	if o.present, o.rotten = o.present.Without(policies.Only(id)), o.rotten.Without(policies.Only(id)); present {
		o.present.Add(id)
	}
	w.count(o, 1)
}
