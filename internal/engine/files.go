package engine

import (
	"cmp"
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
)

func checkBatch(files int) error {
	if files > client.MaxBatch {
		return client.Errorf(client.CodeUsage, "a request names %d files and the limit is %d; send smaller batches", files, client.MaxBatch)
	}
	return nil
}

// checkPaths refuses paths that are not clean. The root is.
func checkPaths(paths ...client.Path) error {
	for _, p := range paths {
		if err := p.Validate(); p != "" && err != nil {
			return err
		}
	}
	return nil
}

// Offer implements client.Service.
func (e *Engine) Offer(ctx context.Context, req client.OfferRequest) (client.OfferReply, error) {
	if err := cmp.Or(checkBatch(len(req.Files)), e.mayAdd(ctx)); err != nil {
		return client.OfferReply{}, err
	}
	if req.Purpose != client.ToStore {
		return e.archive.Offer(ctx, req)
	}
	if err := e.followRules(ctx); err != nil {
		return client.OfferReply{}, err
	}
	reply, err := e.archive.Offer(ctx, req)
	if err != nil {
		return reply, err
	}
	return reply, e.notePut(ctx, req.Files, reply.Verdicts)
}

// Fit implements client.Service.
func (e *Engine) Fit(ctx context.Context, req client.FitRequest) (client.FitReport, error) {
	return e.archive.Fit(ctx, req)
}

// Put implements client.Service.
func (e *Engine) Put(ctx context.Context, opts client.PutOptions, src client.Source, progress client.ProgressFunc) (client.PutReply, error) {
	if err := e.beginAdding(ctx); err != nil {
		return client.PutReply{}, err
	}
	defer e.wake()
	defer e.replicator.MakeWay()()
	return e.archive.Put(ctx, opts, src, progress)
}

// List implements client.Service.
func (e *Engine) List(ctx context.Context, req client.ListRequest) (client.ListPage, error) {
	if err := checkPaths(req.Path); err != nil {
		return client.ListPage{}, err
	}
	// A listing with Folders is for get, which tries every store whatever its state.
	if req.Cursor == "" && !req.Folders {
		if _, err := e.glance(ctx); archive.Fatal(ctx, err) {
			return client.ListPage{}, err
		}
	}
	return e.archive.Browse(ctx, req)
}

// Fetch implements client.Service.
func (e *Engine) Fetch(ctx context.Context, req client.FetchRequest, sink client.Sink) error {
	if err := checkBatch(len(req.Files)); err != nil {
		return err
	}
	defer e.replicator.MakeWay()()
	return e.workshop.Fetch(ctx, req, sink)
}

// Where implements client.Service.
func (e *Engine) Where(ctx context.Context, req client.WhereRequest) (client.Retrieval, error) {
	if req.ID == 0 {
		if _, err := e.glance(ctx); archive.Fatal(ctx, err) {
			return client.Retrieval{}, err
		}
	}
	plan, err := e.archive.Where(ctx, req)
	if err == nil && plan.Recipe != 0 {
		plan.Rebuild, err = e.workshop.HowToRebuild(ctx, plan.ID)
	}
	return plan, err
}

// change runs a command that changes records.
func (e *Engine) change(ctx context.Context, dryRun bool, run func() (client.ChangeReport, error), paths ...client.Path) (client.ChangeReport, error) {
	err := checkPaths(paths...)
	if err == nil && !dryRun {
		err = e.begin(ctx, fleet.Brisk)
	}
	if err != nil {
		return client.ChangeReport{}, err
	}
	defer e.wake()
	return run()
}

// Remove implements client.Service.
func (e *Engine) Remove(ctx context.Context, req client.RemoveRequest) (client.ChangeReport, error) {
	return e.change(ctx, req.DryRun, func() (client.ChangeReport, error) { return e.archive.Remove(ctx, req) }, req.Path)
}

// Undelete implements client.Service.
func (e *Engine) Undelete(ctx context.Context, req client.UndeleteRequest) (client.ChangeReport, error) {
	return e.change(ctx, false, func() (client.ChangeReport, error) { return e.archive.Undelete(ctx, req) }, req.Path)
}

// Move implements client.Service.
func (e *Engine) Move(ctx context.Context, req client.MoveRequest) (client.ChangeReport, error) {
	if err := e.mayAdd(ctx); err != nil && !req.DryRun {
		return client.ChangeReport{}, err
	}
	return e.change(ctx, req.DryRun, func() (client.ChangeReport, error) { return e.archive.Move(ctx, req) }, req.From, req.To)
}

// Log implements client.Service.
func (e *Engine) Log(ctx context.Context, req client.LogRequest) ([]client.Event, error) {
	const usual = 100
	events, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []client.Event {
		return r.Events(req.Path, min(max(cmp.Or(req.Limit, usual), 1), metadb.MaxEvents))
	})
	return append([]client.Event{}, events...), err
}
