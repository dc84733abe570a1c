package workflow

import (
	"cmp"

	"github.com/gems-archive/gems/planner/model"
)

// HoursPerMonth is an average month.
const HoursPerMonth = 730.48

// Defaults. Storage and transfer are for a GB, and compute for an hour.
const (
	defaultReuse   = 0.1 // reads a month
	defaultCompute = 0.085
	defaultStorage = 2 * 0.023 // two copies
	// The prices of the study that DAG XML comes from.
	studyStorage, studyTransfer = 0.10, 0.12
)

// Options are what the user said. A nil field takes the format's default.
type Options struct {
	// Reuse replaces the rates in the document. PerHour says that they, and it, are
	// reads an hour rather than a month.
	Reuse   *float64
	PerHour bool

	Storage, Compute, Transfer *float64
}

// Prices are those that a plan was weighed with.
type Prices struct {
	// Keep is for a stored GB and a month, and Compute for an hour.
	Keep    float64 `json:"keep"`
	Compute float64 `json:"compute"`
	// Read is for each GB that is read from an evicted file.
	Read float64 `json:"read"`
}

// Prices fills in the defaults.
//
// DAG XML follows its study's accounts. There, keeping a GB includes moving it once
// a month, so a storage price that is too low to include that has it added. And only
// monthly requests are downloads: hourly reuse is by other jobs, and pays no transfer.
func (w *Workflow) Prices(o Options) Prices {
	storage, transfer := defaultStorage, 0.0
	if w.Format == DAGXML && o.Storage == nil {
		storage, transfer = studyStorage, studyTransfer
	}
	p := Prices{
		Keep: *cmp.Or(o.Storage, &storage), Read: *cmp.Or(o.Transfer, &transfer),
		Compute: *cmp.Or(o.Compute, new(defaultCompute)),
	}
	if w.Format == DAGXML && (o.Storage == nil || p.Keep <= p.Read) {
		p.Keep += p.Read
	}
	if w.Format == DAGXML && o.PerHour {
		p.Read = 0
	}
	return p
}

// Graph prices the workflow. Files and tasks keep their indexes.
func (w *Workflow) Graph(o Options) *model.Graph {
	prices := w.Prices(o)
	g := &model.Graph{ComputePrice: prices.Compute}
	for _, t := range w.Tasks {
		g.Tasks = append(g.Tasks, model.Task{Seconds: cmp.Or(t.Seconds, 1), Inputs: t.Inputs})
	}
	for _, f := range w.Files {
		reuse := defaultReuse
		if given := cmp.Or(o.Reuse, f.Reuse); given != nil {
			if reuse = *given; o.PerHour {
				reuse *= HoursPerMonth
			}
		}
		g.Files = append(g.Files, model.File{
			Bytes: f.Bytes, Keep: f.GB * prices.Keep, Reuse: reuse, ReadCost: f.GB * prices.Read, Producer: f.Producer,
			// A task with no inputs is a download, which may not be there next time.
			Fixed: f.Producer == model.NoProducer || len(w.Tasks[f.Producer].Inputs) == 0,
		})
	}
	return g
}
