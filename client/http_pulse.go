package client

import (
	"context"
	"sync/atomic"
	"time"
)

// pulse is when a call last received a byte. A context carries it down to the connection.
type pulse struct{ last atomic.Pointer[time.Time] }

type pulseKey struct{}

func (p *pulse) beat()                  { p.last.Store(new(time.Now())) }
func (p *pulse) silence() time.Duration { return time.Since(*p.last.Load()) }

func (p *pulse) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, pulseKey{}, p.beat)
}

// pulseOf is nil for a call that nobody listens to.
func pulseOf(ctx context.Context) func() {
	beat, _ := ctx.Value(pulseKey{}).(func())
	return beat
}
