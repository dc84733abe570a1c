package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/recipe"
	"github.com/gems-archive/gems/internal/stream/quality"
	"github.com/gems-archive/gems/internal/stream/stage"
	"github.com/gems-archive/gems/internal/stream/view"
)

// newViews also clears away what the subscribers' commands left when gemsd was last killed.
func (e *Engine) newViews() *view.Server {
	scratch := filepath.Join(e.archive.Fleet.Config().StateDir, "quality")
	if err := executor.Remove(scratch); err != nil {
		e.archive.Log.Warn().Err(err).Msg("clearing the scratch folder of detectors and reducers failed")
	}
	return view.New(view.Options{Prepare: func(ctx context.Context, command view.Command) (quality.Command, func(), error) {
		return e.prepareCommand(ctx, scratch, command)
	}})
}

// prepareCommand confines a detector or reducer like a recipe, but always on this host, where the data is.
func (e *Engine) prepareCommand(ctx context.Context, scratch string, command view.Command) (_ quality.Command, release func(), err error) {
	if err := os.MkdirAll(scratch, 0o700); err != nil {
		return nil, nil, err
	}
	dir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return nil, nil, err
	}
	opts := recipe.ExecutorOptions(e.archive.Fleet.Config())
	opts.Kind = executor.KindLocal
	runner := &stage.Runner{Executor: executor.New(opts), Scratch: stage.Scratch(dir), Kit: filepath.Join(dir, "kit")}
	release = func() { _ = executor.Remove(dir) } // The next start tries again.
	if err := stage.FetchKit(ctx, e, runner.Kit, command.Tools); err != nil {
		release()
		// Not CodeNotFound, which would say that there is no such stream.
		return nil, nil, client.Errorf(client.CodeUsage, "fetch the tools: %v", err)
	}
	return func(ctx context.Context, item client.Record) ([]byte, error) {
		output, err := runner.One(ctx, stage.Command{Args: command.Args, Tools: command.Tools, In: command.Format}, item.Name, item.Data)
		if failure, ok := errors.AsType[*stage.Failure](err); ok {
			return nil, errors.New(failure.Reason)
		} else if err != nil && ctx.Err() == nil {
			e.archive.Log.Error().Err(err).Msg("a subscriber's command could not be run")
			return nil, errors.New("gemsd could not run it; its log says why")
		}
		return output, err
	}, release, nil
}
