//go:build linux

package netlab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/sleep"
)

func explain(err error, what string, said []byte) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w: %s", what, err, lastOf(said))
}

func lastOf(text []byte) []byte { return bytes.TrimSpace(text[max(len(text)-1500, 0):]) }

// Run runs gemsctl --json on the control host, and decodes its answer unless into is nil.
func (c *Cluster) Run(ctx context.Context, into any, args ...string) error {
	return c.gemsctl(ctx, Control, into, args)
}

// RunOn runs gemsctl put or get on a node, which then carries the bytes. Only the
// requests take the short cut of gemsd's socket.
func (c *Cluster) RunOn(ctx context.Context, node string, args ...string) error {
	return c.gemsctl(ctx, node, nil, append(args, "--node-socket", c.socket(node)))
}

func (c *Cluster) socket(node string) string { return filepath.Join(c.Dir, node, "socket") }

func (c *Cluster) gemsctl(ctx context.Context, host string, into any, args []string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	cmd := c.Command(ctx, host, append([]string{filepath.Join(c.bin, "gemsctl"), "--config", c.ConfigFile(), "--json"}, args...)...)
	var said bytes.Buffer
	cmd.Stderr = &said
	answer, err := cmd.Output()
	if err == nil && bytes.Contains(said.Bytes(), []byte("the bytes go through the control host")) {
		err = errors.New("the node was not used")
	}
	if err == nil && into != nil {
		err = json.Unmarshal(answer, into)
	}
	return explain(err, "gemsctl "+strings.Join(args, " "), append(answer, said.Bytes()...))
}

// Await polls until done says so.
func Await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(pause+time.Millisecond, 50*time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep.For(ctx, pause); err != nil {
			return fmt.Errorf("waiting until %s: %w", what, err)
		}
	}
}

// Measure shapes the links, and has gemsd probe them all.
func (c *Cluster) Measure(ctx context.Context) error {
	if err := c.Shape(); err != nil {
		return err
	}
	return c.Run(ctx, nil, "links", "--probe")
}
