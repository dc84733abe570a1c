// Package sleep lets a goroutine rest, and another wake it.
package sleep

import (
	"context"
	"time"
)

// For returns after d, or with ctx.Err() if ctx ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Send waits until a channel has taken a value, or returns ctx.Err() if ctx ends first.
func Send[T any](ctx context.Context, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Wake never blocks. The channel needs a buffer of one, which keeps the call for a
// sleeper that is busy now.
func Wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}
