package access

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
)

// rebuildFailed comes before the cause in the Lost of a piece. That may name any input.
const rebuildFailed = "could not be rebuilt"

// Offer implements client.Service.
func (g *Guard) Offer(ctx context.Context, req client.OfferRequest) (client.OfferReply, error) {
	c := g.caller(ctx)
	may := c.mayWrite
	if req.Purpose == client.ToPreview || req.Purpose == client.ToCheck {
		may = c.mayRead
	}
	refusal := cmp.Or(may(), c.mayChoose(req.PutOptions))
	for i := 0; i < len(req.Files) && refusal == nil; i++ {
		refusal = may(req.Files[i].Path)
	}
	return pass(ctx, c, refusal, g.archive.Offer, req)
}

// Fit implements client.Service.
func (g *Guard) Fit(ctx context.Context, req client.FitRequest) (client.FitReport, error) {
	c := g.caller(ctx)
	return pass(ctx, c, cmp.Or(c.mayRead(), c.mayChoose(req.PutOptions)), g.archive.Fit, req)
}

// Put implements client.Service.
func (g *Guard) Put(ctx context.Context, opts client.PutOptions, src client.Source, progress client.ProgressFunc) (client.PutReply, error) {
	c := g.caller(ctx)
	if !c.write.covers("") {
		src = guardedSource{src, c}
	}
	return pass(ctx, c, cmp.Or(c.mayWrite(opts.Root), c.mayChoose(opts)), func(ctx context.Context, opts client.PutOptions) (client.PutReply, error) {
		return g.archive.Put(ctx, opts, src, progress)
	}, opts)
}

// guardedSource ends a put at the first file that the caller may not write.
type guardedSource struct {
	client.Source
	caller *caller
}

func (s guardedSource) Next() (client.FileInfo, error) {
	info, err := s.Source.Next()
	if err == nil {
		err = s.caller.mayWrite(info.Path)
	}
	if err != nil {
		return client.FileInfo{}, err
	}
	return info, nil
}

// sift splits wanted files into those that the caller may read and the rest,
// which is treated as if it did not exist.
func (g *Guard) sift(ctx context.Context, c *caller, files []client.Wanted) (shown, hidden []client.Wanted, err error) {
	if !c.limited() {
		return files, nil, nil
	}
	ids := make([]client.FileID, len(files))
	for i, f := range files {
		ids[i] = f.ID
	}
	paths, err := g.archive.PathsOf(ctx, ids)
	for _, f := range files {
		if path, known := paths[f.ID]; known && c.read.covers(path) {
			shown = append(shown, f)
		} else {
			hidden = append(hidden, f)
		}
	}
	return shown, hidden, err
}

// Fetch implements client.Service.
func (g *Guard) Fetch(ctx context.Context, req client.FetchRequest, sink client.Sink) error {
	c := g.caller(ctx)
	_, err := pass(ctx, c, c.mayRead(), func(ctx context.Context, req client.FetchRequest) (none, error) {
		shown, hidden, err := g.sift(ctx, c, req.Files)
		for i := 0; i < len(hidden) && err == nil; i++ {
			err = sink([]client.Piece{{ID: hidden[i].ID, Lost: "it was removed from the archive meanwhile, or lies outside your paths"}})
		}
		if err != nil {
			return none{}, err
		}
		return none{}, g.archive.Fetch(ctx, client.FetchRequest{Files: shown}, func(pieces []client.Piece) error {
			for i := range pieces {
				if lost := pieces[i].Lost; lost != "" {
					pieces[i].Lost = c.veil.text(c.withoutRebuildCause(lost))
				}
			}
			return sink(pieces)
		})
	}, req)
	return err
}

func (c *caller) withoutRebuildCause(text string) string {
	if before, _, found := strings.Cut(text, rebuildFailed); found && c.limited() {
		return before + rebuildFailed + "; an admin can see why"
	}
	return text
}

// Where implements client.Service.
func (g *Guard) Where(ctx context.Context, req client.WhereRequest) (client.Retrieval, error) {
	c := g.caller(ctx)
	refusal := c.mayRead(req.Path)
	if req.ID != 0 {
		refusal = c.mayRead()
	}
	plan, err := pass(ctx, c, refusal, g.archive.Where, req)
	switch {
	case refusal != nil || !c.limited():
		return plan, err
	case req.ID != 0 && (client.CodeOf(err) == client.CodeNotFound || err == nil && !c.read.covers(plan.Path)):
		return client.Retrieval{}, notFound(req.Path)
	case err != nil:
		return client.Retrieval{}, err
	}
	if how := plan.Rebuild; how != nil && (!c.read.covers(how.Output) || slices.ContainsFunc(how.Recipes, c.hidesRecipe)) {
		plan.Rebuild = nil
	}
	return plan, nil
}

func notFound(path client.Path) error {
	return client.Errorf(client.CodeNotFound, "the archive has nothing at %q that you may read; `gemsctl ls` shows what it has", path)
}

// Remove implements client.Service.
func (g *Guard) Remove(ctx context.Context, req client.RemoveRequest) (client.ChangeReport, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayWrite(req.Path), g.archive.Remove, req)
}

// Undelete implements client.Service.
func (g *Guard) Undelete(ctx context.Context, req client.UndeleteRequest) (client.ChangeReport, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayWrite(req.Path), g.archive.Undelete, req)
}

// Move implements client.Service.
func (g *Guard) Move(ctx context.Context, req client.MoveRequest) (client.ChangeReport, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayWrite(req.From, req.To), g.archive.Move, req)
}

// GetMeta implements client.Service.
func (g *Guard) GetMeta(ctx context.Context, req client.GetMetaRequest) (client.Meta, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRead(req.Path), g.archive.GetMeta, req)
}

// MetaKeys implements client.Service.
func (g *Guard) MetaKeys(ctx context.Context) ([]string, error) {
	c := g.caller(ctx)
	if c.limited() {
		return pass(ctx, c, c.mayRead(), g.archive.KeysUnder, []client.Path(c.read))
	}
	return pass(ctx, c, nil, bare(g.archive.MetaKeys), none{})
}

// SetMeta implements client.Service.
func (g *Guard) SetMeta(ctx context.Context, req client.SetMetaRequest) (client.SetMetaReport, error) {
	c := g.caller(ctx)
	refusal := c.mayWrite()
	for _, change := range req.Changes {
		refusal = cmp.Or(refusal, c.mayWrite(change.Path))
	}
	return pass(ctx, c, refusal, g.archive.SetMeta, req)
}
