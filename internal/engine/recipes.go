package engine

import (
	"cmp"
	"context"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
)

// Make implements client.Service.
func (e *Engine) Make(ctx context.Context, req client.RunRequest, progress client.ProgressFunc) ([]client.RunResult, error) {
	if err := e.beginAdding(ctx); err != nil {
		return nil, err
	}
	defer e.wake()
	return e.workshop.Make(ctx, req, progress)
}

// AddRecipe implements client.Service.
func (e *Engine) AddRecipe(ctx context.Context, req client.AddRecipeRequest) (client.Recipe, error) {
	if err := e.beginAdding(ctx); err != nil {
		return client.Recipe{}, err
	}
	defer e.wake()
	return e.workshop.Add(ctx, req)
}

// Recipes implements client.Service.
func (e *Engine) Recipes(ctx context.Context, req client.RecipesRequest) ([]client.Recipe, error) {
	if err := checkPaths(req.Path); err != nil {
		return nil, err
	}
	return e.workshop.List(ctx, req)
}

// RecipeLog implements client.Service.
func (e *Engine) RecipeLog(ctx context.Context, req client.RecipeLogRequest) (client.RecipeLog, error) {
	if err := checkPaths(req.Path); err != nil {
		return client.RecipeLog{}, err
	}
	return e.workshop.Log(ctx, req)
}

// Trial implements client.Service.
func (e *Engine) Trial(ctx context.Context, req client.TrialRequest, progress client.ProgressFunc) ([]client.TrialResult, error) {
	if err := cmp.Or(checkPaths(req.Path), e.begin(ctx, fleet.Brisk)); err != nil {
		return nil, err
	}
	return e.workshop.TryPath(ctx, req.Path, progress)
}

// Approve implements client.Service.
func (e *Engine) Approve(ctx context.Context, req client.ApproveRequest) (report client.ApproveReport, err error) {
	defer e.wake()
	// Recipes go first: those that approved entries bring have not been reviewed yet.
	if report.Approved, report.Pending, err = e.workshop.Approve(ctx, req); err != nil {
		return report, err
	}
	if req.All || len(req.Entries) > 0 {
		if req.All {
			req.Entries = nil
		}
		if report.ApprovedEntries, err = e.ApproveEntries(ctx, req.Entries); err != nil {
			return report, err
		}
		if _, report.Pending, err = e.workshop.Approve(ctx, client.ApproveRequest{}); err != nil {
			return report, err
		}
	}
	report.PendingEntries, err = e.PendingEntries(ctx)
	return report, err
}

// Lineage implements client.Service.
func (e *Engine) Lineage(ctx context.Context, req client.LineageRequest) (client.Lineage, error) {
	if err := checkPaths(req.Path); err != nil {
		return client.Lineage{}, err
	}
	if _, err := e.glance(ctx); archive.Fatal(ctx, err) {
		return client.Lineage{}, err
	}
	return e.traceLineage(ctx, req.Path)
}

// Forecast implements client.Service.
func (e *Engine) Forecast(ctx context.Context, req client.ForecastRequest) (client.Forecast, error) {
	if err := checkBatch(len(req.Files)); err != nil {
		return client.Forecast{}, err
	}
	return e.workshop.Forecast(ctx, req.Files)
}

// Pin implements client.Service.
func (e *Engine) Pin(ctx context.Context, req client.PinRequest, progress client.ProgressFunc) (client.PinReport, error) {
	if err := cmp.Or(checkPaths(req.Path), e.begin(ctx, fleet.Brisk)); err != nil {
		return client.PinReport{}, err
	}
	defer e.wake()
	return e.workshop.Pin(ctx, req, progress)
}
