package engine

import (
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/metadb"
)

// Match implements client.Service.
func (e *Engine) Match(ctx context.Context, req client.MatchRequest) (client.MatchPage, error) {
	if err := checkPaths(req.Path); err != nil {
		return client.MatchPage{}, err
	}
	if req.Cursor == "" {
		if _, err := e.glance(ctx); archive.Fatal(ctx, err) {
			return client.MatchPage{}, err
		}
	}
	return e.archive.Match(ctx, req)
}

// GetMeta implements client.Service.
func (e *Engine) GetMeta(ctx context.Context, req client.GetMetaRequest) (client.Meta, error) {
	if err := checkPaths(req.Path); err != nil || req.Path == "" {
		return "", err
	}
	return e.archive.GetMeta(ctx, req.Path)
}

// MetaKeys implements client.Service.
func (e *Engine) MetaKeys(ctx context.Context) ([]string, error) {
	return metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []string { return r.Keys(client.MaxBatch) })
}

// SetMeta implements client.Service.
func (e *Engine) SetMeta(ctx context.Context, req client.SetMetaRequest) (client.SetMetaReport, error) {
	err := checkBatch(len(req.Changes))
	if err == nil && !req.DryRun {
		err = e.beginAdding(ctx)
	}
	if err != nil {
		return client.SetMetaReport{}, err
	}
	defer e.wake()
	return e.archive.SetMeta(ctx, req)
}
