package planner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/planner/model"
	"github.com/gems-archive/gems/policies"
)

const gigabyte = 1e9

// node is a file that a recipe made.
type node struct {
	*metadb.Record
	rule policies.Rule
	// bar is why it has to be stored.
	bar string
	// stuck says that it is evicted, and has to stay so.
	stuck bool
	// at is its place in the graph.
	at int
}

// plan is the archive's files as a graph, and which of them to have evicted.
type plan struct {
	nodes   []*node
	byID    map[client.FileID]*node
	graph   model.Graph
	evicted []bool
	// free is the bytes that were asked for.
	free int64
}

// plan solves the archive as it stands. With provenOnly it evicts nothing that would need another trial.
func (p *pass) plan(ctx context.Context, provenOnly bool) (*plan, error) {
	pl := &plan{byID: map[client.FileID]*node{}, free: p.Free}
	if err := p.archive.DB.View(ctx, func(r *metadb.Reader) {
		all := r.Derivations()
		find := func(id client.FileID) (metadb.Record, bool) {
			i, found := slices.BinarySearchFunc(all, id, func(f metadb.Record, id client.FileID) int { return cmp.Compare(f.ID, id) })
			if !found {
				return metadb.Record{}, false
			}
			return all[i], true
		}
		b := builder{pass: p, plan: pl, judge: newJudge(p.archive.SurveyIn(r), r, find), provenOnly: provenOnly}
		b.build(all)
	}); err != nil {
		return nil, err
	}
	// The solver may not bring back what is stuck, and what is evicted has been freed already.
	posed, goal := pl.graph, model.Goal{Free: p.Free}
	posed.Files = slices.Clone(posed.Files)
	// Keeping such a file is made dearer than any plan can be.
	var seconds, prohibitive float64
	for _, task := range posed.Tasks {
		seconds += task.Seconds
	}
	for _, f := range posed.Files {
		prohibitive += f.Keep + f.Reuse*seconds*posed.ComputePrice/time.Hour.Seconds()
	}
	for i, n := range pl.nodes {
		if n.stuck {
			posed.Files[i].Keep, posed.Files[i].MaxWait, posed.Files[i].Fixed = 2*prohibitive, 0, false
		}
		if n.Evicted && p.Free > 0 {
			goal.Free += posed.Files[i].Frees
		}
	}
	var err error
	pl.evicted, err = model.Solve(ctx, &posed, goal)
	for i := 0; i < len(pl.nodes) && err == nil; i++ {
		pl.evicted[i] = pl.evicted[i] || pl.nodes[i].stuck
	}
	return pl, err
}

type builder struct {
	*pass
	plan *plan
	*judge
	provenOnly bool

	tasks map[client.FileID]int
	// made has, for a recipe or a folder that one pins, the nodes among its inputs.
	made map[client.FileID][]int
	// homes has where the evicted files of each demand would be stored.
	homes map[policies.Demand]policies.Set
}

func (b *builder) build(all []metadb.Record) {
	b.tasks, b.made, b.homes = map[client.FileID]int{}, map[client.FileID][]int{}, map[policies.Demand]policies.Set{}
	b.plan.graph.ComputePrice = b.Config.Plan.Prices.Compute
	needed, twins := map[client.FileID]bool{}, map[client.Hash]int64{}
	for _, f := range all {
		if f.Recipe != nil {
			for _, id := range f.Recipe.Needs() {
				needed[id] = true
			}
		}
	}
	for i := range all {
		// Of what is not live, only evicted inputs make a difference.
		if f := &all[i]; f.Made.Recipe != 0 && f.Size > 0 && (f.Shelf == client.Live || f.Evicted && needed[f.ID]) {
			n := &node{Record: f, rule: b.Rule(f.Rule), at: len(b.plan.nodes)}
			b.plan.nodes, b.plan.byID[f.ID] = append(b.plan.nodes, n), n
			twins[f.SHA256]++
		}
	}
	reads, shared, mishaps := b.reader.ReadRates(b.Now), b.reader.SharedContents(), b.reader.Mishaps()
	for _, n := range b.plan.nodes {
		// Equal content is stored once, so each of its files bears a share.
		size, stores := (n.Size+twins[n.SHA256]-1)/twins[n.SHA256], b.storesOf(n)
		n.bar = b.lasting(n.Record)
		switch {
		case n.Evicted:
			n.stuck = b.Stranded()[n.ID].Obstacle != 0 || n.bar == "" && (b.Free > 0 || !b.hasRoom(stores, n))
		case shared[n.SHA256]:
			n.bar = cmp.Or(n.bar, "a file with no recipe has the same bytes, so evicting it would free nothing")
		default:
			n.bar = cmp.Or(n.bar, b.passing(n.Record), b.barred[n.ID], mishaps[n.ID].Reason)
			if n.bar == "" && b.provenOnly && !b.proven[n.ID] {
				n.bar = "it has had no trial yet; the next plan may try it"
			}
		}
		file := model.File{Producer: b.task(n.Made.Recipe), Fixed: n.bar != "", MaxWait: n.rule.MaxRebuild.Seconds()}
		if n.Shelf == client.Live {
			file.Reuse = max(reads[n.ID], b.Config.Plan.Reuse)
		}
		file.Bytes, file.Keep = b.price(size, stores, b.Need(n.Demand()).Copies)
		if file.Frees = file.Bytes; !b.Pressed.Empty() {
			file.Frees = size * int64(stores.Intersect(b.Pressed).Len())
		}
		b.plan.graph.Files = append(b.plan.graph.Files, file)
	}
}

// storesOf is where a file's copies are, or would go.
func (b *builder) storesOf(n *node) policies.Set {
	if !n.Evicted {
		if worst := b.GradeOf(b.reader, n.Record).Worst; worst != nil {
			return worst.Good
		}
	}
	home, known := b.homes[n.Demand()]
	if !known {
		for _, id := range b.Targets(policies.Placement{Holding: policies.Holding{Demands: []policies.Demand{n.Demand()}}}) {
			home.Add(id)
		}
		b.homes[n.Demand()] = home
	}
	return home
}

// hasRoom keeps a file from coming back to stores that would have to shed it again.
func (b *builder) hasRoom(stores policies.Set, n *node) bool {
	for id := range stores.All() {
		if b.Stores[id].Fullness(n.Size) > policies.FillTo {
			return false
		}
	}
	return b.Meets(b.Need(n.Demand()), stores)
}

// price is the bytes and the monthly cost of the copies that a rule wants, at the
// mean price of these stores.
func (b *builder) price(size int64, stores policies.Set, copies int) (bytes int64, cost float64) {
	each := b.Config.Plan.Prices.Storage
	if !stores.Empty() {
		var sum float64
		for id := range stores.All() {
			sum += cmp.Or(b.Member(id).Config.Price.Storage, each)
		}
		each = sum / float64(stores.Len())
	}
	bytes = size * int64(copies)
	return bytes, float64(bytes) / gigabyte * each
}

func (b *builder) task(id client.FileID) int {
	at, known := b.tasks[id]
	if !known {
		task := model.Task{Seconds: 1, Inputs: b.madeInputs(id)}
		if rec, _ := b.find(id); rec.Recipe != nil {
			task.Seconds = cmp.Or(rec.Recipe.Seconds, 1)
		}
		at = len(b.plan.graph.Tasks)
		b.tasks[id], b.plan.graph.Tasks = at, append(b.plan.graph.Tasks, task)
	}
	return at
}

func (b *builder) madeInputs(id client.FileID) []int {
	if n := b.plan.byID[id]; n != nil {
		return []int{n.at}
	}
	inputs, known := b.made[id]
	if !known {
		b.made[id] = nil
		if rec, _ := b.find(id); rec.Recipe != nil {
			for _, needed := range rec.Recipe.Needs() {
				inputs = append(inputs, b.madeInputs(needed)...)
			}
		}
		b.made[id] = inputs
	}
	return inputs
}

func (pl *plan) toEvict() []metadb.Record   { return pl.changing(false) }
func (pl *plan) toRestore() []metadb.Record { return pl.changing(true) }

func (pl *plan) changing(evictedNow bool) (files []metadb.Record) {
	for i, n := range pl.nodes {
		if n.Evicted == evictedNow && pl.evicted[i] != evictedNow {
			files = append(files, *n.Record)
		}
	}
	return files
}
