package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/route"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// consignment is what some sites lack, ready to be planned.
type consignment struct {
	archive.Unsent
	request client.EstimateRequest
	view    *fleet.View
	// blobs have each blob once, and targets the stores that it goes to.
	blobs   []metadb.Blob
	targets map[metadb.BlobID]policies.Set
	// bytes counts every copy.
	bytes             int64
	squeeze           mesh.Squeeze
	shipments         []route.Shipment
	planner, fallback *route.Planner
	// recording is the seconds in every quote that no choice of routes changes.
	recording float64
}

// Estimate implements client.Service.
func (e *Engine) Estimate(ctx context.Context, req client.EstimateRequest) (estimate client.Estimate, err error) {
	if _, err := e.inspect(ctx); err != nil {
		return estimate, err
	}
	c, err := e.lacking(ctx, req)
	if err != nil {
		return estimate, err
	}
	quotes, err := e.quote(ctx, c)
	if err != nil {
		return estimate, err
	}
	estimate = client.Estimate{Files: c.Files, Bytes: c.Bytes, EvictedFiles: c.EvictedFiles, SendBytes: c.bytes, Deduplication: c.deduplication(quotes)}
	for _, s := range c.Sites {
		estimate.Sites = append(estimate.Sites, client.SiteNeed{
			Site: s.Site, HeldBytes: s.HeldBytes, SendBytes: c.BlobBytes - s.HeldBytes - s.BlockedBytes, BlockedBytes: s.BlockedBytes, Reason: s.Blocked,
		})
	}
	for _, q := range quotes {
		estimate.Plans = append(estimate.Plans, e.describeQuote(c.view, q))
	}
	estimate.Compression, err = c.compression(quotes)
	return estimate, err
}

func (e *Engine) lacking(ctx context.Context, req client.EstimateRequest) (*consignment, error) {
	c := &consignment{request: req, targets: map[metadb.BlobID]policies.Set{}}
	var refusal error
	if err := e.archive.DB.View(ctx, func(r *metadb.Reader) {
		s := e.archive.SurveyIn(r)
		c.view = s.View
		c.Unsent, refusal = s.Unsent(req.Path, req.Sites)
	}); cmp.Or(err, refusal) != nil {
		return nil, cmp.Or(err, refusal)
	}
	for _, site := range c.Sites {
		for _, job := range site.Copies {
			if c.targets[job.Blob.ID].Empty() {
				c.blobs = append(c.blobs, job.Blob)
			}
			c.targets[job.Blob.ID] = c.targets[job.Blob.ID].With(job.Target)
			c.bytes += job.Blob.Size
		}
	}
	return c, nil
}

// quote samples the data, and prices the plans from the cheapest to the fastest.
func (e *Engine) quote(ctx context.Context, c *consignment) ([]route.Quote, error) {
	c.squeeze = e.sample(ctx, c)
	c.planner, c.fallback = e.dispatcher.Planner(c.view), e.dispatcher.Streamed(c.view)
	e.ship(c)
	quotes, err := c.planner.Quotes(c.shipments, c.fallback)
	if err != nil {
		return nil, fmt.Errorf("%w; `gemsctl status` shows which stores are out of reach", err)
	}
	c.recording, err = e.recordingSeconds(ctx, c)
	for i := range quotes {
		quotes[i].Seconds += c.recording
	}
	return quotes, err
}

// recordingSeconds is how long the demands take to reach the journal, before any copy begins.
func (e *Engine) recordingSeconds(ctx context.Context, c *consignment) (seconds float64, err error) {
	written, err := e.archive.KeepAtBytes(ctx, c.view, c.request.Path, c.request.Sites)
	for id, bytes := range written {
		seconds = max(seconds, c.fallback.WriteSeconds(mesh.Controller, e.dispatcher.ID(c.view, id), bytes))
	}
	return seconds, err
}

// ship gathers the blobs that would be planned alike. The typical one is that of a typical byte.
func (e *Engine) ship(c *consignment) {
	type likeness struct {
		good, targets policies.Set
		rules         string
	}
	bandwidth, _ := c.view.Config.Repair.BandwidthAt(c.view.Now)
	places, squares := map[likeness]int{}, map[int]float64{}
	for _, b := range c.blobs {
		like := likeness{b.Good, c.targets[b.ID], fmt.Sprint(b.Fence, b.Demands)}
		i, seen := places[like]
		if !seen {
			i, places[like] = len(c.shipments), len(c.shipments)
			s := route.Shipment{Request: e.dispatcher.Request(c.view, b), Bandwidth: float64(bandwidth)}
			for id := range like.targets.All() {
				s.Targets = append(s.Targets, e.dispatcher.ID(c.view, id))
			}
			s.Squeeze = c.squeeze
			c.shipments = append(c.shipments, s)
		}
		s := &c.shipments[i]
		s.Bytes, squares[i] = s.Bytes+b.Size, squares[i]+float64(b.Size)*float64(b.Size)
		s.Size = int64(squares[i] / float64(max(s.Bytes, 1)))
	}
}

func (e *Engine) describeQuote(v *fleet.View, q route.Quote) client.Quote {
	described := client.Quote{Tradeoff: q.Tradeoff, Seconds: q.Seconds, Money: q.Money, Nodes: q.Nodes, Compressed: q.Compressed, Guessed: q.Guessed}
	for _, leg := range q.Legs {
		described.Routes = append(described.Routes, client.RouteBytes{Route: e.dispatcher.Describe(v, leg.Route, leg.Host, leg.Target), Bytes: int64(leg.Bytes + 0.5)})
	}
	return described
}

// compression sets the plans beside those that leave the data as it is.
func (c *consignment) compression(quotes []route.Quote) (client.Compression, error) {
	verdict := client.Compression{SampledBytes: c.squeeze.Bytes, Ratio: route.Factor(c.squeeze)}
	if c.squeeze.Seconds > 0 {
		verdict.Speed = float64(c.squeeze.Bytes) / c.squeeze.Seconds
	}
	if !slices.ContainsFunc(quotes, func(q route.Quote) bool { return q.Compressed }) {
		return verdict, nil
	}
	shipments := slices.Clone(c.shipments)
	for i := range shipments {
		shipments[i].NoCompress = true
	}
	plain, err := c.planner.Quotes(shipments, c.fallback)
	if err == nil {
		verdict.Saving = client.Saving{
			Pays: true, SavedMoney: max(0, plain[0].Money-quotes[0].Money), SavedSeconds: max(0, c.recording+plain[len(plain)-1].Seconds-quotes[len(quotes)-1].Seconds),
		}
	}
	return verdict, err
}

// deduplication takes the bytes that are spared to have gone at the pace and price of the others.
func (c *consignment) deduplication(quotes []route.Quote) (d client.Deduplication) {
	for _, s := range c.Sites {
		d.HeldBytes, d.RepeatedBytes = d.HeldBytes+s.HeldBytes, d.RepeatedBytes+max(0, c.Bytes-c.BlobBytes)
	}
	spared := d.HeldBytes + d.RepeatedBytes
	if d.Pays = spared > 0; c.bytes > 0 {
		share := float64(spared) / float64(c.bytes)
		d.SavedMoney, d.SavedSeconds = share*quotes[0].Money, share*(quotes[len(quotes)-1].Seconds-c.recording)
	}
	return d
}
