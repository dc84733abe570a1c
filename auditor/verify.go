package auditor

import (
	"context"
	"math"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
)

const (
	// Month is the period of prices and of verify_budget.
	Month = 30 * 24 * time.Hour
	// verifyBatch is how many copies are reread between two transactions.
	verifyBatch = 64
	// leastShare takes a second or two, so a small archive is reread whole by every run.
	leastShare = 256 << 20
)

// quota is how much of one store a pass rereads.
type quota struct {
	bytes int64
	// due is the time before which a copy's last reading makes it urgent, whatever bytes says.
	due time.Time
	// sampled says that bytes is a budget, and must not be passed.
	sampled bool
}

func (p *pass) quotaFor(m fleet.Member) quota {
	now, within := p.view.Now, p.view.Config.Audit.VerifyWithin
	switch {
	case m.Link.Priced && !p.InFull.Has(m.ID):
		return quota{bytes: int64(monthlyBudget(m) * float64(now.Sub(budgetStart(m, now))) / float64(Month)), sampled: true}
	case p.Next.IsZero():
		return quota{bytes: math.MaxInt64}
	}
	// A copy is taken one run early, so that a run which is late or slow does not make it overdue.
	interval := p.Next.Sub(now)
	return quota{bytes: max(int64(float64(m.Used)*min(float64(interval)/float64(within), 1)), leastShare), due: now.Add(2*interval - within)}
}

func monthlyBudget(m fleet.Member) float64 { return m.Config.VerifyBudget * float64(m.Used) }

// budgetStart is when the unspent budget began to build up. It keeps for a month.
func budgetStart(m fleet.Member, now time.Time) time.Time {
	if oldest := now.Add(-Month); m.SampledUntil.Before(oldest) {
		return oldest
	}
	return m.SampledUntil
}

// verify checks a store's copies. If the store is caught giving a false hash,
// it starts again, since nothing that the store said counts any more.
func (p *pass) verify(ctx context.Context, m fleet.Member, audit *client.StoreAudit) error {
	before := *audit
	err := p.verifyOldest(ctx, m, audit)
	if err != nil || audit.RemoteBytes == 0 {
		return err
	}
	if caught, err := metadb.Get(ctx, p.DB, func(r *metadb.Reader) bool { return r.HashesFalsely(m.ID) }); err != nil || !caught {
		return err
	}
	*audit = before
	return p.verifyOldest(ctx, m, audit)
}

// isResting reports whether a copy was found cold too recently to ask again.
// A person who asks may just have restored it.
func (p *pass) isResting(c metadb.Copy, q quota) bool {
	return (q.sampled || !p.Next.IsZero()) && p.view.Now.Sub(c.Cold) < p.view.Config.Audit.VerifyWithin
}

// verifyOldest checks a store's quota, the copies that have waited longest first.
func (p *pass) verifyOldest(ctx context.Context, m fleet.Member, audit *client.StoreAudit) error {
	q := p.quotaFor(m)
	audit.Sampled = q.sampled
	p.advance(0, min(q.bytes, m.Used))
	var after metadb.Copy
	seen := map[metadb.BlobID]bool{}
	for more := true; more; {
		var blobs []metadb.Blob
		var bytes int64
		if err := p.DB.View(ctx, func(r *metadb.Reader) {
			page := r.OldestCopies(m.ID, after, verifyBatch)
			more = len(page) == verifyBatch && p.Fleet.ViewIn(r).Reachable.Has(m.ID)
			for _, after = range page {
				if q.bytes <= bytes && !after.Verified.Before(q.due) {
					more = false
					break
				}
				if seen[after.Blob] || after.State == metadb.Unsure || p.isResting(after, q) || q.sampled && bytes+after.Size > q.bytes {
					continue
				}
				if b, _ := r.Blob(after.Blob); len(b.Demands) > 0 {
					blobs, bytes, seen[b.ID] = append(blobs, b), bytes+b.Size, true
				}
			}
		}); err != nil {
			return err
		}
		if err := p.spend(ctx, m, q, bytes); err != nil {
			return err
		}
		findings, err := p.Check(ctx, m.Link, blobs, archive.Attest)
		if err != nil {
			return err
		}
		for i, f := range findings {
			switch {
			case f.State == metadb.Good, f.State == metadb.Corrupt:
				if audit.VerifiedBytes += blobs[i].Size; f.Remote {
					audit.RemoteBytes += blobs[i].Size
				}
			case f.State == "" && !f.Cold:
				audit.Unreachable++
			}
		}
		q.bytes -= bytes
		p.advance(bytes, 0)
	}
	return nil
}

// spend charges a reading to a priced store's budget, before it is done.
func (p *pass) spend(ctx context.Context, m fleet.Member, q quota, bytes int64) error {
	if !q.sampled || bytes == 0 {
		return nil
	}
	return p.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.ChangeStore(m.ID, func(s *metadb.Store) {
			m.SampledUntil = s.SampledUntil
			s.SampledUntil = budgetStart(m, p.view.Now).Add(time.Duration(float64(bytes) / monthlyBudget(m) * float64(Month)))
		})
	})
}
