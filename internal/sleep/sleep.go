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

// Wake never blocks. The channel needs a buffer of one, which keeps the call for a
// sleeper that is busy now.
func Wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}
