package gc

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// volume is a number of copies and their bytes.
type volume struct{ copies, bytes int64 }

func (v *volume) add(g metadb.Group, stores policies.Set) {
	v.copies, v.bytes = v.copies+g.Blobs*int64(stores.Len()), v.bytes+g.Bytes*int64(stores.Len())
}

func (v volume) String() string {
	return fleet.Count(v.copies, "copy", "copies") + " (" + humanize.Bytes(uint64(v.bytes)) + ")"
}

// trimPlan is the copies of needed blobs that may go.
type trimPlan struct {
	groups []metadb.Group
	total  volume
	// surplus and spare say whether such copies go too.
	surplus, spare bool
}

// planTrim adds the plan to the report, and holds it to the cap.
func (p *pass) planTrim(s *archive.Survey) trimPlan {
	var live, surplus volume
	for _, g := range s.Groups {
		if len(g.Demands) > 0 && !g.Journal {
			t := s.Trim(g.Holding, g.MeanSize())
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
	var reasons []string
	byReason := map[string]*volume{}
	for _, g := range s.Groups {
		t := s.Trim(g.Holding, g.MeanSize())
		if victims := plan.victims(t); !victims.Empty() {
			plan.groups = append(plan.groups, g)
			if !g.Journal {
				plan.total.add(g, victims)
			}
		}
		for id := range t.All().All() {
			if reason := "from " + s.Stores[id].Name + ": " + why(s.View, g.Holding, t, id); !g.Journal {
				if byReason[reason] == nil {
					byReason[reason], reasons = &volume{}, append(reasons, reason)
				}
				byReason[reason].add(g, policies.Only(id))
			}
		}
	}
	for _, reason := range reasons {
		p.report.Plan = append(p.report.Plan, fmt.Sprintf("trim %s %s", byReason[reason], reason))
	}
	return plan
}

func (plan trimPlan) victims(t policies.Trim) policies.Set {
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
	var done int64
	for _, g := range plan.groups {
		if err := p.eachBatch(ctx, g.ID, func(blobs []metadb.Blob) error {
			proven, err := p.reread(ctx, blobs)
			if err != nil {
				return err
			}
			trimmed, err := p.delete(ctx, blobs, func(_ *metadb.Reader, v *fleet.View, b metadb.Blob) (policies.Set, string) {
				t := v.Trim(b.Holding, b.Size)
				for id := range plan.victims(t).All() {
					if t.Keep.Without(proven[b.ID]).Empty() {
						done += b.Size * int64(plan.victims(t).Len())
						return plan.victims(t), why(v, b.Holding, t, id)
					}
					p.wait("some copies were not trimmed, because those that would remain could not all be reread")
				}
				return policies.Set{}, ""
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
		if t := v.Trim(b.Holding, b.Size); !t.All().Empty() {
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
