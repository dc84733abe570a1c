package client

import "context"

// Make implements Service.
func (r *Remote) Make(ctx context.Context, req RunRequest, progress ProgressFunc) ([]RunResult, error) {
	return callRemote[[]RunResult](ctx, r, "Make", req, progress)
}

// AddRecipe implements Service.
func (r *Remote) AddRecipe(ctx context.Context, req AddRecipeRequest) (Recipe, error) {
	return callRemote[Recipe](ctx, r, "AddRecipe", req, NoProgress)
}

// Recipes implements Service.
func (r *Remote) Recipes(ctx context.Context, req RecipesRequest) ([]Recipe, error) {
	return callRemote[[]Recipe](ctx, r, "Recipes", req, NoProgress)
}

// RecipeLog implements Service.
func (r *Remote) RecipeLog(ctx context.Context, req RecipeLogRequest) (RecipeLog, error) {
	return callRemote[RecipeLog](ctx, r, "RecipeLog", req, NoProgress)
}

// Trial implements Service.
func (r *Remote) Trial(ctx context.Context, req TrialRequest, progress ProgressFunc) ([]TrialResult, error) {
	return callRemote[[]TrialResult](ctx, r, "Trial", req, progress)
}

// Approve implements Service.
func (r *Remote) Approve(ctx context.Context, req ApproveRequest) (ApproveReport, error) {
	return callRemote[ApproveReport](ctx, r, "Approve", req, NoProgress)
}

// Lineage implements Service.
func (r *Remote) Lineage(ctx context.Context, req LineageRequest) (Lineage, error) {
	return callRemote[Lineage](ctx, r, "Lineage", req, NoProgress)
}

// Forecast implements Service.
func (r *Remote) Forecast(ctx context.Context, req ForecastRequest) (Forecast, error) {
	return callRemote[Forecast](ctx, r, "Forecast", req, NoProgress)
}

// Pin implements Service.
func (r *Remote) Pin(ctx context.Context, req PinRequest, progress ProgressFunc) (PinReport, error) {
	return callRemote[PinReport](ctx, r, "Pin", req, progress)
}

// Plan implements Service.
func (r *Remote) Plan(ctx context.Context, req PlanRequest, progress ProgressFunc) (PlanReport, error) {
	return callRemote[PlanReport](ctx, r, "Plan", req, progress)
}
