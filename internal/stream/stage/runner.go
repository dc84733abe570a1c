package stage

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
)

// Log takes what a stage's command prints besides its items. It must not keep text.
type Log func(stage string, text []byte)

// Runner runs commands on this machine. It is safe for concurrent use.
type Runner struct {
	// Executor must be a local one.
	Executor *executor.Executor
	// Scratch must exist.
	Scratch Scratch
	// Kit is the folder that has the commands' tools and inputs, at their archive paths.
	Kit string
}

// One runs a command on the bytes of one item, and returns all that it wrote, up to
// client.MaxLoaded. If the command is at fault, the error is a *Failure.
func (r *Runner) One(ctx context.Context, c Command, name string, data []byte) ([]byte, error) {
	var made bytes.Buffer
	c.PerItem, c.Live, c.In, c.Out = true, false, cmp.Or(c.In, client.FormatBytes), client.FormatBytes
	err := r.process(ctx, c, name, Of(Item{Name: name, Data: data}), func(items []Item) (err error) {
		for i := 0; i < len(items) && err == nil; i++ {
			if int64(made.Len())+items[i].Size() > client.MaxLoaded {
				return &Failure{Stage: c.Stage, Reason: fmt.Sprintf("it made more than %d MiB of one item", client.MaxLoaded>>20)}
			}
			_, err = items[i].WriteTo(&made)
		}
		return err
	}, func(string, []byte) {})
	return made.Bytes(), err
}

// errEnough stops what feeds a command that has ended well.
var errEnough = errors.New("the next stage wants no more")

// Run passes items through a chain of commands, which overlap in time. If a command is at
// fault the error is a *Failure, and what out has had of a command that is not Live is void.
func (r *Runner) Run(ctx context.Context, chain []Command, in Feed, out Sink, log Log) error {
	if last := len(chain) - 1; last > 0 {
		return r.Run(ctx, chain[last:], func(ctx context.Context, yield Sink) error { return r.Run(ctx, chain[:last], in, yield, log) }, out, log)
	}
	c := chain[0]
	if c.Live {
		return r.process(ctx, c, "", in, out, log)
	}
	if c.PerItem {
		return in(ctx, func(items []Item) (err error) {
			for i := 0; i < len(items) && err == nil; i++ {
				err = r.process(ctx, c, items[i].Name, Of(items[i]), out, log)
			}
			return err
		})
	}
	// The time limit is for the command, not for the wait until its input is complete.
	all, name := NewPile(r.Scratch), ""
	err := in(ctx, func(items []Item) error {
		if all.Count == 0 && len(items) > 0 {
			name = items[0].Name
		}
		return all.Add(items)
	})
	if err != nil || all.Count == 0 {
		return err
	}
	return r.process(ctx, c, cmp.Or(c.Name, name), all.Feed, out, log)
}

// process runs a command once. name is that of its first item, if that is known.
func (r *Runner) process(ctx context.Context, c Command, name string, in Feed, out Sink, log Log) error {
	dir, err := os.MkdirTemp(string(r.Scratch), "job")
	if err != nil {
		return err
	}
	defer executor.Remove(dir) //nolint:errcheck // the scratch folder is cleared later
	job := executor.Job{Dir: dir, Command: c.Args, Env: append(slices.Clip(c.Env), "GEMS_ITEM="+strings.ReplaceAll(name, "\x00", "")), Tools: string(c.Tools), Sealed: c.Sealed}
	if err := r.furnish(&job, c); err != nil {
		return fmt.Errorf("prepare the scratch folder of stage %s: %w", c.Stage, err)
	}
	in, mayBeBinary := c.watchText(in)
	outPath, err := c.placeFiles(ctx, &job, name, in)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	watch := &watchdog{limit: time.Duration(c.Timeout), bark: func() {
		stop(&Failure{Stage: c.Stage, Reason: fmt.Sprintf("the command made no progress for %v; raise its timeout if it needs longer", time.Duration(c.Timeout))})
	}}
	if !c.Live {
		job.Timeout, watch.limit = watch.limit, 0
	}
	made := &cutter{command: c, name: c.Renamed(name), body: Body{Scratch: r.Scratch}, out: func(items []Item) error {
		defer watch.excuse()()
		if !mayBeBinary.Load() && slices.ContainsFunc(items, isBinary) {
			return &Failure{Stage: c.Stage, Reason: "it printed binary data, which cutting into lines would spoil; set format: bytes, or format: lines if these are lines"}
		}
		return out(items)
	}}
	if job.Log = logWriter(func(text []byte) { log(c.Stage, text) }); outPath == "" {
		job.Stdout, job.Live, job.Buffered = made, c.Live, c.Buffered
	}
	var feeder errgroup.Group
	stdin, feed := io.Pipe()
	if !c.Uses(InFile) {
		job.Stdin = stdin
		feeder.Go(func() error { return feed.CloseWithError(c.feed(ctx, in, feed, watch)) })
	}
	result, err := r.Executor.Run(ctx, job)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(errEnough)
	_, _ = stdin.CloseWithError(errEnough), feeder.Wait() // neither fails
	watch.rest()
	if failure, ok := errors.AsType[*executor.Failure](err); ok && !c.accepts(failure) {
		return &Failure{Stage: c.Stage, Reason: failure.Reason + lastWords(result.Log)}
	} else if errors.Is(err, executor.ErrMustBuffer) {
		return &Failure{Stage: c.Stage, Reason: executor.ErrMustBuffer.Error(), MustBuffer: true}
	} else if !ok && err != nil {
		return err
	}
	if outPath != "" {
		return made.collect(executor.Work(dir), outPath)
	}
	return made.end()
}

// feed writes items to a command's input.
func (c Command) feed(ctx context.Context, in Feed, stdin io.Writer, watch *watchdog) error {
	defer watch.expect()
	w := bufio.NewWriterSize(stdin, 32<<10)
	return in(ctx, func(items []Item) error {
		defer watch.rest()
		for _, item := range items {
			watch.expect()
			if err := c.write(w, item); err != nil {
				return err
			}
		}
		return w.Flush()
	})
}

func (c Command) write(w *bufio.Writer, item Item) error {
	_, err := item.WriteTo(w)
	if err == nil && c.In != client.FormatBytes {
		err = w.WriteByte('\n')
	}
	return err
}

type logWriter func([]byte)

func (w logWriter) Write(text []byte) (int, error) {
	w(text)
	return len(text), nil
}

func lastWords(log []byte) string {
	const most = 200
	log = bytes.TrimSpace(log)
	if line := log[bytes.LastIndexByte(log, '\n')+1:]; len(line) > 0 {
		return fmt.Sprintf("; it last printed %q", line[max(len(line)-most, 0):])
	}
	return ""
}
