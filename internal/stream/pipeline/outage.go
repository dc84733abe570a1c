package pipeline

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
)

// outage is trouble that ends by itself, or by a remedy outside the pipeline: stores that are away, or a full disk.
type outage struct{ error }

// outageIfFailed takes an error of the archive for an outage, unless its code blames the request.
func outageIfFailed(err error) error {
	if code := client.CodeOf(err); err != nil && (code == client.CodeFailed || code == client.CodeBusy) {
		return outage{err}
	}
	return err
}

// persist repeats try for as long as it meets an outage, which is shown as the pipeline's trouble.
func (r *run) persist(ctx context.Context, try func() error) error {
	var shown *string
	defer func() { r.waiting.CompareAndSwap(shown, nil) }()
	for failures := 1; ; failures++ {
		err := try()
		if _, passes := errors.AsType[outage](err); !passes || ctx.Err() != nil {
			return err
		}
		if shown = new("it waits: " + err.Error()); failures == 1 {
			r.log.note("pipeline", *shown)
		}
		r.waiting.Store(shown)
		if err := sleep.For(ctx, backoff.After(failures)); err != nil {
			return err
		}
	}
}
