package gc

import (
	"context"
	"fmt"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// trimPlan is the copies of needed blobs that may go.
type trimPlan struct {
	groups []metadb.Group
	total  volume
	// undone is what the pass only proposes: all of a dry run, or what the cap holds back.
	undone ledger
	// surplus and spare say whether such copies go too.
	surplus, spare bool
}

// planTrim makes the plan, and holds it to the cap.
func (p *pass) planTrim(s *archive.Survey) trimPlan {
	var live, surplus volume
	for _, g := range s.Groups {
		if len(g.Demands) > 0 && !g.Journal {
			t := p.choose(s.View, g.Holding, g.MeanSize())
			live.add(g, g.Good.Without(g.Spare.Intersect(t.All())))
			surplus.add(g, t.Surplus)
		}
	}
	share := max(float64(surplus.copies)/float64(max(live.copies, 1)), float64(surplus.bytes)/float64(max(live.bytes, 1)))
	capped := !p.MovesOnly && !p.Yes && share > s.Config.GC.MaxTrim
	if capped {
		p.report.Capped = fmt.Sprintf("trimming %s would take %.0f%% of the live copies, and gc.max_trim is %.0f%%; check the rules, and run `gemsctl gc --yes` if they are right",
			surplus, 100*share, 100*s.Config.GC.MaxTrim)
	}
	plan := trimPlan{surplus: !p.MovesOnly && !capped, spare: !p.MovesOnly}
	for _, g := range s.Groups {
		t := p.choose(s.View, g.Holding, g.MeanSize())
		if victims := plan.victims(t); !victims.Empty() {
			plan.groups = append(plan.groups, g)
			if !g.Journal {
				plan.total.add(g, victims)
			}
		}
		if p.DryRun {
			plan.propose(s.View, g, t, t.All(), volume{g.Blobs, g.Bytes})
		} else if capped {
			plan.propose(s.View, g, t, t.Surplus, volume{g.Blobs, g.Bytes})
		}
	}
	return plan
}

// choose is the trim that the pass set out to make, as far as that is safe in v.
func (p *pass) choose(v *fleet.View, h policies.Holding, size int64) policies.Trim {
	return v.TrimAsOf(&p.outset.World, h, size)
}

// propose notes that so much of a group would go from each of these stores.
func (plan *trimPlan) propose(v *fleet.View, g metadb.Group, t policies.Trim, stores policies.Set, each volume) {
	if g.Journal {
		return
	}
	for id := range stores.All() {
		plan.undone.add(v.Stores[id].Name, why(v, g.Holding, t, id), each)
	}
}

func (plan *trimPlan) victims(t policies.Trim) policies.Set {
	if !plan.surplus {
		t.Surplus = policies.Set{}
	}
	if !plan.spare {
		t.Spare = policies.Set{}
	}
	return t.All()
}

func why(v *fleet.View, h policies.Holding, t policies.Trim, id policies.StoreID) string {
	switch {
	case t.Litter.Has(id):
		return "it is damaged or unfinished, and good copies have replaced it"
	case h.Spare.Has(id):
		return "it was made for a reader on that node, and the rule is met without it"
	case v.Draining.Has(id):
		return "the store is being drained"
	case t.Shed.Has(id):
		return "the store is short of room, and min_copies still holds"
	case v.Ageing(h).Has(id):
		return "the store would purge it, and it has been replaced"
	case !v.Permitted(h).Has(id):
		return "its rule does not allow the store"
	case t.Moved.Has(id):
		return "it has been moved to a store with more room"
	}
	return v.Wants(h.Demands[0]) + ", and has more"
}

// trim deletes the copies that no demand needs, each only after the copies that
// remain have been reread.
func (p *pass) trim(ctx context.Context) error {
	s, err := metadb.Get(ctx, p.DB, p.SurveyIn)
	if err != nil {
		return err
	}
	plan := p.planTrim(s)
	p.report.Plan = plan.undone.sentences()
	var done int64
	for _, g := range plan.groups {
		if err := p.eachBatch(ctx, g.ID, func(blobs []metadb.Blob) error {
			proven, err := p.reread(ctx, blobs)
			if err != nil {
				return err
			}
			trimmed, err := p.delete(ctx, blobs, func(_ *metadb.Reader, v *fleet.View, b metadb.Blob) (policies.Set, reasons) {
				t := p.choose(v, b.Holding, b.Size)
				victims := plan.victims(t)
				if victims.Empty() {
					return policies.Set{}, nil
				}
				if !t.Keep.Without(proven[b.ID]).Empty() {
					p.wait("some copies were not trimmed, because those that would remain could not all be reread")
					return policies.Set{}, nil
				}
				done += b.Size * int64(victims.Len())
				return victims, func(id policies.StoreID) string { return why(v, b.Holding, t, id) }
			})
			if !g.Journal {
				p.report.TrimmedCopies += trimmed
			}
			p.Progress(client.Progress{Phase: "trimming", Done: min(done, plan.total.bytes), Total: plan.total.bytes})
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// reread hashes the copies that each blob would keep, and returns those that are good.
func (p *pass) reread(ctx context.Context, blobs []metadb.Blob) (map[metadb.BlobID]policies.Set, error) {
	v, err := p.Fleet.View(ctx)
	if err != nil {
		return nil, err
	}
	return p.Prove(ctx, v, blobs, func(b metadb.Blob) policies.Set {
		if t := p.choose(v, b.Holding, b.Size); !t.All().Empty() {
			return t.Keep
		}
		return policies.Set{}
	})
}

// HasMoves reports whether a pass with MovesOnly would delete anything.
func HasMoves(s *archive.Survey) bool {
	for _, g := range s.Groups {
		t := s.Trim(g.Holding, g.MeanSize())
		if !t.Moved.Union(t.Shed).Empty() || len(g.Demands) == 0 && g.Present().Intersect(s.Draining).Overlaps(s.Reachable) {
			return true
		}
	}
	return false
}
