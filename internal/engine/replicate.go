package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/dispatch"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

var errWindowClosed = errors.New("repair.windows allows no copying now")

// Replicate implements client.Service.
func (e *Engine) Replicate(ctx context.Context, req client.ReplicateRequest, progress client.ProgressFunc) (report client.ReplicateReport, err error) {
	began := time.Now()
	if err := e.begin(ctx, fleet.Brisk); err != nil {
		return report, err
	}
	terms, err := termsOf(req, e.archive.Fleet.Config().Repair.Tradeoff)
	if err != nil {
		return report, err
	}
	c, err := e.lacking(ctx, req.EstimateRequest)
	if err != nil {
		return report, err
	}
	standstill := e.standstill(ctx, c)
	if req.Budget != nil || req.DeadlineSeconds > 0 {
		if err := cmp.Or(standstill, c.blockage()); err != nil {
			return report, fmt.Errorf("nothing was asked for, as no budget or deadline can be promised: %w", err)
		}
	}
	quotes, err := e.quote(ctx, c)
	if err != nil {
		return report, err
	}
	chosen, err := agree(terms, quotes)
	if err != nil {
		return report, err
	}
	report = client.ReplicateReport{Files: c.Files, Bytes: c.Bytes, EvictedFiles: c.EvictedFiles, Estimate: e.describeQuote(c.view, chosen)}

	// The order opens before the demands exist, so that no pass can copy outside its terms.
	order := e.dispatcher.Open(c.terms(chosen, quotes[0], req.Budget))
	defer order.Close()
	started := time.Now()
	if _, err = e.archive.KeepAt(ctx, req.Path, req.Sites); err == nil && c.bytes > 0 && standstill == nil {
		_, err = e.replicator.Run(ctx, replicator.Options{Progress: progress})
	}
	report.Seconds, report.Late = time.Since(started).Seconds(), time.Since(began).Seconds() > terms.Seconds
	account := order.Account()
	report.Money, report.CopiedBytes, report.WireBytes = account.Money, account.Bytes, account.WireBytes
	for _, r := range account.Routes {
		report.Routes = append(report.Routes, client.RouteBytes{Route: r.Path, Bytes: r.Bytes, WireBytes: r.WireBytes, Money: r.Money})
	}
	report.AtMost = account.AtMost
	cause := shortfall(ctx, cmp.Or(standstill, err), account)
	// Even an interrupted command must not leave its copies to be made at any price.
	err = cmp.Or(err, e.settle(context.WithoutCancel(ctx), req, c, cause, &report))
	e.wake()
	return report, err
}

// shortfall says why copies were not made, if some were not.
func shortfall(ctx context.Context, stopped error, a dispatch.Account) string {
	switch {
	case ctx.Err() != nil:
		return "the command was interrupted"
	case stopped != nil:
		return stopped.Error()
	case a.OverBudget && a.RouteFailure != "":
		return fmt.Sprintf("a route failed (%s), and the budget covers no other", a.RouteFailure)
	case a.OverBudget && a.Failure == "":
		return "what is left of the budget covers no route"
	}
	return cmp.Or(a.Failure, a.RouteFailure, "a store that they need is out of reach or takes no more; `gemsctl status` shows which")
}

// standstill says why the queue would not move now.
func (e *Engine) standstill(ctx context.Context, c *consignment) error {
	facts, err := e.archive.Facts(ctx)
	switch _, open := c.view.Config.Repair.BandwidthAt(c.view.Now); {
	case err != nil || c.bytes == 0:
		return err
	case facts.RepairPaused:
		return replicator.ErrPaused
	case !open:
		return errWindowClosed
	}
	return nil
}

func (c *consignment) blockage() error {
	for _, s := range c.Sites {
		if s.BlockedBytes > 0 {
			return fmt.Errorf("%s cannot go to %s now: %s", humanize.Bytes(uint64(s.BlockedBytes)), s.Site, s.Blocked)
		}
	}
	return nil
}

func (c *consignment) terms(chosen, cheapest route.Quote, budget *float64) dispatch.Terms {
	t := dispatch.Terms{
		Blobs: map[metadb.BlobID]bool{}, Tradeoff: chosen.Tradeoff, Budget: budget, Squeeze: c.squeeze,
		Bytes: c.bytes, Floor: cheapest.Money / float64(max(c.bytes, 1)),
	}
	for _, b := range c.blobs {
		t.Blobs[b.ID] = true
	}
	for _, s := range c.Sites {
		t.Stores = t.Stores.Union(c.view.AtSite(s.Site))
	}
	return t
}

// settle reports what the sites still lack. Under a budget it takes back the
// demands for that, unless they were there before.
func (e *Engine) settle(ctx context.Context, req client.ReplicateRequest, c *consignment, cause string, report *client.ReplicateReport) error {
	lacking, left := map[string]map[blob.Hash]bool{}, map[string]int64{}
	if err := e.archive.DB.View(ctx, func(r *metadb.Reader) {
		v := e.archive.Fleet.ViewIn(r)
		for _, s := range c.Sites {
			lacking[s.Site] = map[blob.Hash]bool{}
			for _, job := range s.Copies {
				if b, exists := r.Blob(job.Blob.ID); exists && len(b.Demands) > 0 && !b.Good.Overlaps(v.AtSite(s.Site)) {
					left[s.Site], lacking[s.Site][b.Hash] = left[s.Site]+b.Size, !demandedAt(job, s.Site)
				}
			}
		}
	}); err != nil {
		return err
	}
	const stillWanted = "They stay in the queue, for gemsd or `gemsctl repair`"
	future := stillWanted
	if req.Budget != nil {
		future = "They are no longer asked for; run the command again to send them"
	}
	note := func(bytes int64, site, cause, future string) {
		if report.LeftBytes += bytes; bytes > 0 {
			report.Left = append(report.Left, fmt.Sprintf("%s did not reach %s: %s. %s.", humanize.Bytes(uint64(bytes)), site, cause, future))
		}
	}
	for _, s := range c.Sites {
		note(s.BlockedBytes, s.Site, s.Blocked, stillWanted)
		note(left[s.Site], s.Site, cause, future)
	}
	if req.Budget == nil || len(left) == 0 {
		return nil
	}
	_, err := e.archive.Withdraw(ctx, req.Path, lacking, cause)
	return err
}

func demandedAt(job archive.CopyJob, site string) bool {
	return slices.ContainsFunc(job.Blob.Demands, func(d policies.Demand) bool { return slices.Contains(slices.Collect(d.At.All()), site) })
}

// Release implements client.Service.
func (e *Engine) Release(ctx context.Context, req client.ReleaseRequest) (client.ChangeReport, error) {
	if err := e.begin(ctx, fleet.Brisk); err != nil {
		return client.ChangeReport{}, err
	}
	defer e.wake()
	report, err := e.archive.Release(ctx, req.Path, req.Sites, req.DryRun)
	if err != nil || report.Files > 0 || len(req.Sites) == 0 {
		return report, err
	}
	// A site whose stores are gone can be released, so a name is checked only when it has matched nothing.
	return report, e.archive.CheckSites(ctx, req.Sites)
}
