package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
)

// AddOffering implements client.Service. It lets others run a command, so it is for admins.
func (g *Guard) AddOffering(ctx context.Context, offering client.Offering) (client.Offering, error) {
	offering.Step = g.caller(ctx).here(offering.Step)
	return administer(ctx, g, g.archive.AddOffering, offering)
}

// Withdraw implements client.Service.
func (g *Guard) Withdraw(ctx context.Context, req client.WithdrawRequest) (client.Offering, error) {
	return administer(ctx, g, g.archive.Withdraw, req)
}

// Offerings implements client.Service. Like a recipe, one is shown only to those who may read all its files.
func (g *Guard) Offerings(ctx context.Context) ([]client.Offering, error) {
	c := g.caller(ctx)
	offerings, err := pass(ctx, c, c.mayRead(), bare(g.archive.Offerings), none{})
	return slices.DeleteFunc(offerings, func(o client.Offering) bool { return c.hidesRecipe(client.Recipe{Step: o.Step}) }), err
}

// RequestResult implements client.Service. It takes the right to write the outputs, and not that to run.
func (g *Guard) RequestResult(ctx context.Context, req client.ResultRequest, progress client.ProgressFunc) (client.RunResult, error) {
	c := g.caller(ctx)
	offerings, err := g.Offerings(ctx)
	at := slices.IndexFunc(offerings, func(o client.Offering) bool { return o.Name == req.Name })
	if at < 0 {
		return client.RunResult{}, cmp.Or(err, client.NoSuchOffering(req.Name))
	}
	req.Added = offerings[at].Added // What runs is then what was checked here.
	step, err := offerings[at].Fill(req.Values)
	result, err := pass(ctx, c, cmp.Or(err, c.mayWrite(step.Outputs...)), watched(g.archive.RequestResult, progress), req)
	g.afterRun(c, step, &result)
	return result, err
}
