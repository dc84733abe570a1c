package recipe

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

// chain is the steps that make some files again, each after those that it needs.
type chain struct {
	steps []*step
	// needs has the places in steps that each waits for.
	needs [][]int

	reader *metadb.Reader
	survey *archive.Survey
	// ready says that some content needs no step.
	ready   func(client.Hash) bool
	byKey   map[stepKey]*step
	folders map[client.FileID]*journal.Recipe
}

// stepKey tells steps apart: a file is rebuilt in the way that its trial proved.
type stepKey struct {
	recipe client.FileID
	sealed bool
}

type step struct {
	stepKey
	record metadb.Record
	draft  *draft
	// wanted has the files that it is run for.
	wanted map[client.FileID]metadb.Record
	// at is its place in the chain, or -1 while what it needs is being added.
	at int
	// err is why it cannot run, or how it failed.
	err error
}

var (
	errPending  = errors.New(archive.WhyStranded(metadb.Unapproved))
	errNoRecipe = errors.New("its recipe is not in the catalog; bring back every store, and run `gemsctl recover`")
	errCircular = errors.New("its recipes lead in a circle")
)

func newChain(r *metadb.Reader, s *archive.Survey, ready func(client.Hash) bool) *chain {
	return &chain{reader: r, survey: s, ready: ready, byKey: map[stepKey]*step{}, folders: map[client.FileID]*journal.Recipe{}}
}

func nothingReady(client.Hash) bool { return false }

// want adds what it takes to make a file, and returns its step.
func (c *chain) want(f metadb.Record) *step {
	key := stepKey{f.Made.Recipe, f.Made.Proof == client.Sealed}
	st := c.byKey[key]
	if st == nil {
		st = &step{stepKey: key, wanted: map[client.FileID]metadb.Record{}, at: -1}
		c.byKey[key] = st
		var needs []int
		if st.record, st.draft, st.err = c.load(key.recipe); st.draft != nil {
			var err error
			needs, err = c.supply(st.draft)
			st.err = cmp.Or(st.err, err)
		}
		st.at, c.steps, c.needs = len(c.steps), append(c.steps, st), append(c.needs, needs)
	}
	st.wanted[f.ID] = f
	return st
}

func (c *chain) load(id client.FileID) (metadb.Record, *draft, error) {
	record, _ := c.reader.Record(id)
	if record.Recipe == nil || record.Recipe.IsFolder() {
		return record, nil, errNoRecipe
	}
	d, err := draftOf(c.reader, record.Recipe, c.folders)
	if err == nil && c.reader.IsPending(id) {
		err = errPending
	}
	return record, d, err
}

// supply adds the steps for those of a draft's inputs that no store can give.
func (c *chain) supply(d *draft) (needs []int, err error) {
	inputs, err := d.inputs(c.reader)
	for i := range inputs {
		f := &inputs[i]
		if f.Made.Recipe == 0 || !f.Evicted && c.survey.GradeOf(c.reader, f).State != client.Unavailable || c.ready(f.SHA256) {
			continue
		}
		if st := c.want(*f); st.at < 0 {
			err = errCircular
		} else {
			needs = append(needs, st.at)
		}
	}
	slices.Sort(needs)
	return slices.Compact(needs), err
}

// forecast adds up the measured run times.
func (c *chain) forecast(parallel int) (f client.Forecast) {
	ends := make([]float64, len(c.steps))
	for i, st := range c.steps {
		for _, before := range c.needs[i] {
			ends[i] = max(ends[i], ends[before])
		}
		if st.draft != nil {
			ends[i], f.ComputeSeconds = ends[i]+st.draft.Seconds, f.ComputeSeconds+st.draft.Seconds
		}
		f.WaitSeconds = max(f.WaitSeconds, ends[i])
	}
	f.Steps, f.WaitSeconds = int64(len(c.steps)), max(f.WaitSeconds, f.ComputeSeconds/float64(parallel))
	return f
}
