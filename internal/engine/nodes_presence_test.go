package engine

import (
	"context"
	"errors"
	"net"
	"testing"
)

func TestCallsOnANodeEndWhenItGoesDown(t *testing.T) {
	var p presence
	p.see("n", true)
	here, there := net.Pipe()
	t.Cleanup(func() { _ = there.Close() })
	conn, err := p.dial(t.Context(), "n", func(context.Context) (net.Conn, error) { return here, nil })
	if err != nil {
		t.Fatal(err)
	}
	p.see("n", false)
	_, reading := conn.Read(make([]byte, 1))
	_, dialling := p.dial(t.Context(), "n", func(ctx context.Context) (net.Conn, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	if !errors.Is(reading, errNodeDown) || !errors.Is(dialling, errNodeDown) || !p.see("n", true) || p.see("n", true) {
		t.Errorf("reading: %v; dialling: %v", reading, dialling)
	}
}
