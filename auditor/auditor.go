// Package auditor compares the stores with the catalog. What it finds it records
// as the states of copies, which is what raises Problems. It changes nothing on
// any store.
package auditor

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Options say what one pass does.
type Options struct {
	// Stores are the stores to audit.
	Stores policies.Set
	Verify bool
	// InFull holds the priced stores that are reread in full all the same.
	InFull policies.Set
	// Next, if set, is when the next verifying pass runs. This one then rereads
	// only its share, and whatever would be overdue by then.
	Next     time.Time
	Progress client.ProgressFunc
}

// pass is one audit.
type pass struct {
	*archive.Archive
	Options
	view *fleet.View

	mu          sync.Mutex
	done, total int64
}

// Run lists the stores and, if asked, rereads their copies.
func Run(ctx context.Context, a *archive.Archive, opts Options) (report client.AuditReport, err error) {
	p := &pass{Archive: a, Options: opts}
	if p.view, err = a.Fleet.View(ctx); err != nil {
		return report, err
	}
	var audits [policies.MaxStores]client.StoreAudit
	group, running := errgroup.WithContext(ctx)
	for _, link := range p.view.Links(opts.Stores.Intersect(p.view.Reachable)) {
		group.Go(func() error {
			m, audit := p.view.Member(link.ID), &audits[link.ID]
			listed, err := p.list(running, m, audit)
			if listed && err == nil && opts.Verify {
				err = p.verify(running, m, audit)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return report, err
	}
	err = a.DB.View(ctx, func(r *metadb.Reader) {
		s := a.SurveyIn(r)
		report.Health, report.Stores = s.Health(r.Totals()), []client.StoreAudit{}
		for id := range opts.Stores.Intersect(s.Known).All() {
			audit := audits[id]
			count(s, s.Member(id), &audit)
			audit.Cold, audit.FalseHashes = r.ColdCopies(id), r.HashesFalsely(id)
			report.RemoteBytes += audit.RemoteBytes
			report.Stores = append(report.Stores, audit)
			report.Missing, report.Corrupt, report.Unknown = report.Missing+audit.Missing, report.Corrupt+audit.Corrupt, report.Unknown+audit.Unknown
			report.Unreachable, report.Checked, report.VerifiedBytes = report.Unreachable+audit.Unreachable, report.Checked+audit.Checked, report.VerifiedBytes+audit.VerifiedBytes
		}
	})
	return report, err
}

// count sums up a store's copies. One stays missing or corrupt until it is repaired.
func count(s *archive.Survey, m fleet.Member, audit *client.StoreAudit) {
	audit.Name, audit.Error = m.Name, m.DownReason
	if !s.Reachable.Has(m.ID) {
		audit.Unreachable = 0
	}
	for _, g := range s.Groups {
		switch {
		case len(g.Demands) == 0:
		case !s.Reachable.Has(m.ID):
			if g.Present().Has(m.ID) {
				audit.Unreachable += g.Blobs
			}
		case g.Missing.Has(m.ID):
			audit.Missing += g.Blobs
		case g.Corrupt.Has(m.ID):
			audit.Corrupt += g.Blobs
		case g.Unreadable.Has(m.ID):
			audit.Unreachable += g.Blobs
		}
	}
}

func (p *pass) advance(done, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.total = p.done+done, p.total+total
	p.Progress(client.Progress{Phase: "verifying", Done: p.done, Total: max(p.total, p.done)})
}
