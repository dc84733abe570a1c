package client

import (
	"context"

	"github.com/gems-archive/gems/internal/wire"
)

// Init implements Service.
func (r *Remote) Init(ctx context.Context) (InitReport, error) {
	return callRemote[InitReport](ctx, r, "Init", wire.None{}, NoProgress)
}

// ChangeStore implements Service.
func (r *Remote) ChangeStore(ctx context.Context, req StoreRequest) (StoreReport, error) {
	return callRemote[StoreReport](ctx, r, "ChangeStore", req, NoProgress)
}

// Drain implements Service.
func (r *Remote) Drain(ctx context.Context, req DrainRequest, progress ProgressFunc) (DrainReport, error) {
	return callRemote[DrainReport](ctx, r, "Drain", req, progress)
}

// Rebalance implements Service.
func (r *Remote) Rebalance(ctx context.Context, req RebalanceRequest, progress ProgressFunc) (RebalanceReport, error) {
	return callRemote[RebalanceReport](ctx, r, "Rebalance", req, progress)
}

// Offer implements Service.
func (r *Remote) Offer(ctx context.Context, req OfferRequest) (OfferReply, error) {
	r.dialAhead()
	return callRemote[OfferReply](ctx, r, "Offer", req, NoProgress)
}

// Fit implements Service.
func (r *Remote) Fit(ctx context.Context, req FitRequest) (FitReport, error) {
	return callRemote[FitReport](ctx, r, "Fit", req, NoProgress)
}

// List implements Service.
func (r *Remote) List(ctx context.Context, req ListRequest) (ListPage, error) {
	return callRemote[ListPage](ctx, r, "List", req, NoProgress)
}

// Where implements Service.
func (r *Remote) Where(ctx context.Context, req WhereRequest) (Retrieval, error) {
	return callRemote[Retrieval](ctx, r, "Where", req, NoProgress)
}

// Remove implements Service.
func (r *Remote) Remove(ctx context.Context, req RemoveRequest) (ChangeReport, error) {
	return callRemote[ChangeReport](ctx, r, "Remove", req, NoProgress)
}

// Undelete implements Service.
func (r *Remote) Undelete(ctx context.Context, req UndeleteRequest) (ChangeReport, error) {
	return callRemote[ChangeReport](ctx, r, "Undelete", req, NoProgress)
}

// Move implements Service.
func (r *Remote) Move(ctx context.Context, req MoveRequest) (ChangeReport, error) {
	return callRemote[ChangeReport](ctx, r, "Move", req, NoProgress)
}

// Status implements Service.
func (r *Remote) Status(ctx context.Context) (Status, error) {
	return callRemote[Status](ctx, r, "Status", wire.None{}, NoProgress)
}

// Problems implements Service.
func (r *Remote) Problems(ctx context.Context, req ProblemsRequest) ([]Problem, error) {
	return callRemote[[]Problem](ctx, r, "Problems", req, NoProgress)
}

// Usage implements Service.
func (r *Remote) Usage(ctx context.Context, req UsageRequest) (Usage, error) {
	return callRemote[Usage](ctx, r, "Usage", req, NoProgress)
}

// Log implements Service.
func (r *Remote) Log(ctx context.Context, req LogRequest) ([]Event, error) {
	return callRemote[[]Event](ctx, r, "Log", req, NoProgress)
}

// Audit implements Service.
func (r *Remote) Audit(ctx context.Context, req AuditRequest, progress ProgressFunc) (AuditReport, error) {
	return callRemote[AuditReport](ctx, r, "Audit", req, progress)
}

// Repair implements Service.
func (r *Remote) Repair(ctx context.Context, req RepairRequest, progress ProgressFunc) (RepairReport, error) {
	return callRemote[RepairReport](ctx, r, "Repair", req, progress)
}

// GC implements Service.
func (r *Remote) GC(ctx context.Context, req GCRequest, progress ProgressFunc) (GCReport, error) {
	return callRemote[GCReport](ctx, r, "GC", req, progress)
}

// Recover implements Service.
func (r *Remote) Recover(ctx context.Context, progress ProgressFunc) (RecoverReport, error) {
	return callRemote[RecoverReport](ctx, r, "Recover", wire.None{}, progress)
}

// TakeOver implements Service.
func (r *Remote) TakeOver(ctx context.Context) (TakeOverReport, error) {
	return callRemote[TakeOverReport](ctx, r, "TakeOver", wire.None{}, NoProgress)
}

// Steer implements Service.
func (r *Remote) Steer(ctx context.Context, req SteerRequest) (SteerReport, error) {
	return callRemote[SteerReport](ctx, r, "Steer", req, NoProgress)
}

// Risk implements Service.
func (r *Remote) Risk(ctx context.Context, req RiskRequest) (RiskReport, error) {
	return callRemote[RiskReport](ctx, r, "Risk", req, NoProgress)
}

// Snapshot implements Service.
func (r *Remote) Snapshot(ctx context.Context) (Snapshot, error) {
	return callRemote[Snapshot](ctx, r, "Snapshot", wire.None{}, NoProgress)
}

// TestNotify implements Service.
func (r *Remote) TestNotify(ctx context.Context) (NotifyReport, error) {
	return callRemote[NotifyReport](ctx, r, "TestNotify", wire.None{}, NoProgress)
}
