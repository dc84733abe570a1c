package engine

import (
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// AddOffering implements client.Service.
func (e *Engine) AddOffering(ctx context.Context, offering client.Offering) (client.Offering, error) {
	return e.workshop.AddOffering(ctx, offering)
}

// Offerings implements client.Service.
func (e *Engine) Offerings(ctx context.Context) ([]client.Offering, error) {
	return metadb.Get(ctx, e.archive.DB, (*metadb.Reader).Offerings)
}

// Withdraw implements client.Service.
func (e *Engine) Withdraw(ctx context.Context, req client.WithdrawRequest) (client.Offering, error) {
	return e.workshop.Withdraw(ctx, req.Name)
}

// RequestResult implements client.Service.
func (e *Engine) RequestResult(ctx context.Context, req client.ResultRequest, progress client.ProgressFunc) (client.RunResult, error) {
	if err := e.beginAdding(ctx); err != nil {
		return client.RunResult{}, err
	}
	defer e.wake()
	return e.workshop.Request(ctx, req, progress)
}
