package access

import (
	"context"

	"github.com/gems-archive/gems/client"
)

// Init implements client.Service.
func (g *Guard) Init(ctx context.Context) (client.InitReport, error) {
	return operate(ctx, g, bare(g.archive.Init), none{})
}

// ChangeStore implements client.Service.
func (g *Guard) ChangeStore(ctx context.Context, req client.StoreRequest) (client.StoreReport, error) {
	return operate(ctx, g, g.archive.ChangeStore, req)
}

// Drain implements client.Service.
func (g *Guard) Drain(ctx context.Context, req client.DrainRequest, progress client.ProgressFunc) (client.DrainReport, error) {
	return operate(ctx, g, watched(g.archive.Drain, progress), req)
}

// Rebalance implements client.Service.
func (g *Guard) Rebalance(ctx context.Context, req client.RebalanceRequest, progress client.ProgressFunc) (client.RebalanceReport, error) {
	return operate(ctx, g, watched(g.archive.Rebalance, progress), req)
}

// TestNotify implements client.Service.
func (g *Guard) TestNotify(ctx context.Context) (client.NotifyReport, error) {
	return operate(ctx, g, bare(g.archive.TestNotify), none{})
}

// Doctor implements client.Service.
func (g *Guard) Doctor(ctx context.Context) (client.DoctorReport, error) {
	return operate(ctx, g, bare(g.archive.Doctor), none{})
}

// Audit implements client.Service.
func (g *Guard) Audit(ctx context.Context, req client.AuditRequest, progress client.ProgressFunc) (client.AuditReport, error) {
	return operate(ctx, g, watched(g.archive.Audit, progress), req)
}

// Repair implements client.Service.
func (g *Guard) Repair(ctx context.Context, req client.RepairRequest, progress client.ProgressFunc) (client.RepairReport, error) {
	return operate(ctx, g, watched(g.archive.Repair, progress), req)
}

// Steer implements client.Service.
func (g *Guard) Steer(ctx context.Context, req client.SteerRequest) (client.SteerReport, error) {
	return operate(ctx, g, g.archive.Steer, req)
}

// GC implements client.Service.
func (g *Guard) GC(ctx context.Context, req client.GCRequest, progress client.ProgressFunc) (client.GCReport, error) {
	return operate(ctx, g, watched(g.archive.GC, progress), req)
}

// Plan implements client.Service.
func (g *Guard) Plan(ctx context.Context, req client.PlanRequest, progress client.ProgressFunc) (client.PlanReport, error) {
	return operate(ctx, g, watched(g.archive.Plan, progress), req)
}

// Recover implements client.Service.
func (g *Guard) Recover(ctx context.Context, progress client.ProgressFunc) (client.RecoverReport, error) {
	return operate(ctx, g, g.archive.Recover, progress)
}

// TakeOver implements client.Service.
func (g *Guard) TakeOver(ctx context.Context) (client.TakeOverReport, error) {
	return operate(ctx, g, bare(g.archive.TakeOver), none{})
}
