package gc

import (
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// preview fills in the report with what a pass would do.
func (p *pass) preview(r *metadb.Reader) {
	s, expiry := p.SurveyIn(r), p.Expiry()
	within := s.Reachable.Without(s.Paused)
	p.report.ExpiredFiles = r.CountExpired(expiry)
	plan := p.planTrim(s)
	p.report.TrimmedCopies, p.report.FreedBytes = plan.total.copies, plan.total.bytes
	for _, o := range r.Occupancies(expiry) {
		g, needed := s.Group(o.Group), o.InUse+o.Retained
		if needed < o.Size || s.Mixed(g.Holding) {
			// The blob goes as a whole, before any of its copies would be trimmed.
			t := p.choose(s.View, g.Holding, g.MeanSize())
			surplus := plan.victims(t)
			plan.propose(s.View, *g, t, t.All(), volume{-o.Blobs, -o.Size})
			stores := g.Present().Intersect(within).Without(surplus)
			p.report.DeletedCopies += o.Blobs * int64(stores.Union(surplus).Len())
			p.report.TrimmedCopies -= o.Blobs * int64(surplus.Len())
			p.report.FreedBytes += (o.Size - needed) * int64(stores.Len())
			if needed > 0 {
				p.report.RewrittenPacks += o.Blobs
			}
		}
	}
	p.report.Plan = plan.undone.sentences()
	for _, g := range s.Groups {
		if stores := int64(g.Present().Intersect(within).Len()); len(g.Demands) == 0 && !g.Journal {
			p.report.DeletedCopies += g.Blobs * stores
			p.report.FreedBytes += g.Bytes * stores
		}
	}
	for _, batch := range archive.Compactable(entriesInForce(r)) {
		p.report.CompactedEntries += int64(len(batch))
	}
	p.noteLeftovers(r)
}

// noteLeftovers names the stores that cannot be cleaned now.
func (p *pass) noteLeftovers(r *metadb.Reader) {
	s := p.SurveyIn(r)
	for _, m := range s.Members {
		var left volume
		for _, g := range s.Groups {
			if len(g.Demands) == 0 {
				left.add(g, g.Present().Intersect(policies.Only(m.ID)))
			}
		}
		switch state, _ := s.State(m); {
		case left.copies == 0:
		case !s.Reachable.Has(m.ID) || m.Paused:
			p.wait("%s is %s, and will be cleaned of %s once it is back", m.Name, state, left)
		case !p.DryRun && !p.claimed.Has(m.ID):
			p.wait("%s would not take a claim, so %s stay there; is it read-only?", m.Name, left)
		}
	}
}
