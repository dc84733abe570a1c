package client

import (
	"context"

	"github.com/gems-archive/gems/internal/wire"
)

// Match implements Service.
func (r *Remote) Match(ctx context.Context, req MatchRequest) (MatchPage, error) {
	return callRemote[MatchPage](ctx, r, "Match", req, NoProgress)
}

// GetMeta implements Service.
func (r *Remote) GetMeta(ctx context.Context, req GetMetaRequest) (Meta, error) {
	return callRemote[Meta](ctx, r, "GetMeta", req, NoProgress)
}

// MetaKeys implements Service.
func (r *Remote) MetaKeys(ctx context.Context) ([]string, error) {
	return callRemote[[]string](ctx, r, "MetaKeys", wire.None{}, NoProgress)
}

// SetMeta implements Service.
func (r *Remote) SetMeta(ctx context.Context, req SetMetaRequest) (SetMetaReport, error) {
	return callRemote[SetMetaReport](ctx, r, "SetMeta", req, NoProgress)
}
