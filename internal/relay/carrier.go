// Package relay moves blobs between hosts. A job's host pulls pieces over all the
// job's routes at once; every other hop only answers the next one, as a stream.
// It decides nothing: the control host chooses the routes, and signs them.
package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/transfer"
)

// Memory has three separate bounds: blobs being pulled, pieces being read for
// others, and the cache. Whoever holds a piece waits only for its store and its
// caller, and forwarding waits for no memory, so a chain of hosts cannot deadlock.
const (
	maxBlobs  = 16
	maxPieces = 96
)

// Carrier is one host's part in moving blobs. It is also the handler for Prefix,
// behind mesh.Trust.Guard.
type Carrier struct {
	trust     *mesh.Trust
	stores    func(mesh.StoreID) (*transfer.Link, bool)
	transport *http.Transport
	blobs     *transfer.Budget
	pieces    *semaphore.Weighted
	recent    cache
	schedule  scheduler
	inflows   inflows
	disk      meter
}

// New returns the Carrier of a host that reaches these stores.
func New(trust *mesh.Trust, stores func(mesh.StoreID) (*transfer.Link, bool)) *Carrier {
	return &Carrier{trust: trust, stores: stores, transport: trust.Transport(),
		blobs: transfer.NewBudget(maxBlobs), pieces: semaphore.NewWeighted(maxPieces)}
}

// Close lets go of idle connections and of the cache.
func (c *Carrier) Close() {
	c.transport.CloseIdleConnections()
	c.recent.clear()
}

// Report adds the traffic and the store I/O since the last call to a heartbeat.
func (c *Carrier) Report(beat *mesh.Heartbeat) {
	beat.Flows = c.inflows.drain()
	disk := c.disk.drain()
	beat.DiskBytes, beat.DiskSeconds = disk.Bytes, disk.Seconds
}

// Carry runs a job to its end, or until ctx ends. pace may be nil.
func (c *Carrier) Carry(ctx context.Context, signed mesh.Signed, pace transfer.Pace) mesh.Outcome {
	job, err := c.trust.OpenJob(signed)
	outcome := mesh.Outcome{ID: job.ID, Fault: mesh.NoRoute, Routes: make([]mesh.RouteOutcome, len(job.Routes))}
	switch {
	case err != nil:
	case job.Host != c.trust.Self:
		err = fmt.Errorf("the job is for %s, and this is %s", job.Host, c.trust.Self)
	case job.Size < 0 || job.Size > blob.MaxSize:
		err = fmt.Errorf("a blob cannot have %d bytes", job.Size)
	default:
		outcome.Fault, err = c.carry(ctx, order{job, signed.Header()}, pace, &outcome)
	}
	if err != nil && ctx.Err() != nil {
		outcome.Fault, err = mesh.Cancelled, context.Cause(ctx)
	}
	if err != nil {
		outcome.Error = err.Error()
	}
	return outcome
}

// order is a job, and the same under the control host's signature.
type order struct {
	mesh.Job
	ticket string
}

func (c *Carrier) carry(ctx context.Context, job order, pace transfer.Pace, outcome *mesh.Outcome) (mesh.Fault, error) {
	target, err := c.link(job.Target)
	if err == nil {
		err = confirm(ctx, target, job.Target)
	}
	if err != nil {
		return mesh.TargetFailed, err
	}
	// A job that is held back from the start takes no memory from those that may run.
	allowed := job.Size
	if pace != nil {
		allowed = min(allowed, mesh.PieceSize)
		if err := pace.Wait(ctx, int(allowed)); err != nil {
			return mesh.Cancelled, err
		}
	}
	release, err := c.blobs.Reserve(ctx, job.Size)
	if err != nil {
		return mesh.Cancelled, err
	}
	defer release()
	if outcome.Held = holds(ctx, target, job.Job); outcome.Held {
		return mesh.NoFault, nil
	}
	buffer := blob.NewBuffer(int(job.Size))
	defer buffer.Release()
	if fault, err := c.gather(ctx, job, buffer.Data, allowed, pace, outcome.Routes); err != nil {
		return fault, err
	}
	if err := c.write(ctx, target, job.Job, buffer); errors.Is(err, store.ErrNoRoom) {
		return mesh.TargetFull, err
	} else if err != nil {
		return mesh.TargetFailed, err
	}
	for _, route := range job.Routes {
		if route.FromMemory {
			c.recent.keep(job.Hash, buffer)
		}
	}
	return mesh.NoFault, nil
}

func (c *Carrier) link(id mesh.StoreID) (*transfer.Link, error) {
	if link, ok := c.stores(id); ok {
		return link, nil
	}
	return nil, fmt.Errorf("%s does not reach the store %s; check its configuration and the store", c.trust.Self, id)
}

func (c *Carrier) write(ctx context.Context, target *transfer.Link, job mesh.Job, buffer *blob.Buffer) error {
	c.disk.begin()
	if err := target.Put(ctx, transfer.Write{Name: job.Object, Buffer: buffer, Hash: job.Hash}); err != nil {
		c.disk.end(0)
		return fmt.Errorf("writing to %s: %w", target.Name, err)
	}
	c.disk.end(len(buffer.Data))
	// A disk may have been swapped while the pieces were on their way.
	return confirm(ctx, target, job.Target)
}

// confirm checks that a link leads to the store that the control host means, and
// that this host has its key if it needs one.
func confirm(ctx context.Context, link *transfer.Link, id mesh.StoreID) error {
	data, err := link.ReadSmall(ctx, store.MarkerName)
	if err != nil {
		return fmt.Errorf("reading the marker of %s (is it mounted?): %w", link.Name, err)
	}
	var marker struct {
		Store    mesh.StoreID `json:"store"`
		Encoding string       `json:"encoding"`
	}
	switch {
	case json.Unmarshal(data, &marker) != nil || marker.Store != id:
		return fmt.Errorf("%s has the marker of another store, or a damaged one; check what is mounted there", link.Name)
	case marker.Encoding != crypt.Plain:
		return fmt.Errorf("%s is encrypted, and this host has no key for it", link.Name)
	}
	return nil
}

// holds reports whether the target has the blob intact. Only its bytes can say so.
func holds(ctx context.Context, target *transfer.Link, job mesh.Job) bool {
	object := transfer.Object{Name: job.Object, Size: job.Size, Hash: job.Hash}
	_, err := target.Holds(ctx, object)
	if err == nil {
		_, err = target.Reread(ctx, object)
	}
	return err == nil
}
