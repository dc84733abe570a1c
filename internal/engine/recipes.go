package engine

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/client"
)

func (e *Engine) Make(ctx context.Context, req client.RunRequest, progress client.ProgressFunc) (r []client.RunResult, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) AddRecipe(ctx context.Context, req client.AddRecipeRequest) (r client.Recipe, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) Recipes(ctx context.Context, req client.RecipesRequest) (r []client.Recipe, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) RecipeLog(ctx context.Context, req client.RecipeLogRequest) (r client.RecipeLog, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) Trial(ctx context.Context, req client.TrialRequest, progress client.ProgressFunc) (r []client.TrialResult, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) Approve(ctx context.Context, req client.ApproveRequest) (r client.ApproveReport, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) Lineage(ctx context.Context, req client.LineageRequest) (r client.Lineage, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) Forecast(ctx context.Context, req client.ForecastRequest) (r client.Forecast, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) Pin(ctx context.Context, req client.PinRequest, progress client.ProgressFunc) (r client.PinReport, err error) {
	return r, errors.ErrUnsupported
}

func (e *Engine) Plan(ctx context.Context, req client.PlanRequest, progress client.ProgressFunc) (r client.PlanReport, err error) {
	return r, errors.ErrUnsupported
}
