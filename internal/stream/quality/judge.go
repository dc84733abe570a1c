package quality

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
)

// patience is the least time that a command gets for one item.
const patience = 30 * time.Second

// Command runs a user's command on one item, and returns what it printed.
type Command func(ctx context.Context, item client.Record) ([]byte, error)

// Commands are those of a client.Quality, ready to run. Either may be nil.
type Commands struct{ Detect, Reduce Command }

// item is a record on its way to the subscriber.
type item struct {
	client.Record
	// after is the cursor that follows it. An item that is only a cursor has no Record.
	after      client.Cursor
	onlyCursor bool

	detection, reduction task
	dull                 bool
	// smaller is nil unless the reducer has succeeded.
	smaller []byte
}

// task is one command's run on one item.
type task struct {
	begun atomic.Bool
	// done is nil if there is nothing to run.
	done    chan struct{}
	failure error
}

func (t *task) finished() bool {
	select {
	case <-t.done:
		return true
	default:
		return t.done == nil
	}
}

// judge runs the commands, a few at a time.
type judge struct {
	Commands
	format  client.StreamFormat
	timeout time.Duration
	turns   chan struct{}
	running sync.WaitGroup
}

func newJudge(commands Commands, format client.StreamFormat, bound time.Duration) *judge {
	return &judge{Commands: commands, format: format, timeout: max(patience, bound), turns: make(chan struct{}, max(2, runtime.GOMAXPROCS(0)/2))}
}

// admit makes an item. A record that is too large to be loaded goes as it is.
func (j *judge) admit(r client.Record, after client.Cursor) *item {
	it := &item{Record: r, after: after}
	if r.Unloaded() {
		return it
	}
	if j.Detect != nil {
		it.detection.done = make(chan struct{})
	}
	if j.Reduce != nil && len(r.Data) > 0 {
		it.reduction.done = make(chan struct{})
	}
	return it
}

// begin starts a task once, and waits for its turn first, so that items are judged in order.
func (j *judge) begin(ctx context.Context, t *task, work func(context.Context) error) {
	if t.done == nil || t.begun.Swap(true) {
		return
	}
	select {
	case j.turns <- struct{}{}:
	case <-ctx.Done():
		return
	}
	j.running.Go(func() {
		defer func() { <-j.turns }()
		ctx, cancel := context.WithTimeout(ctx, j.timeout)
		defer cancel()
		if t.failure = work(ctx); errors.Is(t.failure, context.DeadlineExceeded) {
			t.failure = fmt.Errorf("it took longer than %s", j.timeout)
		}
		close(t.done)
	})
}

// detect also reduces a dull item, if asked to.
func (j *judge) detect(ctx context.Context, it *item, thenReduce bool) {
	j.begin(ctx, &it.detection, func(ctx context.Context) error {
		output, err := j.Detect(ctx, it.Record)
		if err != nil {
			return err
		}
		// The exit code cannot be the verdict: a script that crashes exits 1 too.
		switch strings.ToLower(string(bytes.TrimSpace(output))) {
		case "1", "true", "yes":
		case "0", "false", "no":
			if it.dull = true; thenReduce && it.reduction.done != nil && !it.reduction.begun.Swap(true) {
				it.reduction.failure = j.shrink(ctx, it)
				close(it.reduction.done)
			}
		default:
			return fmt.Errorf("it printed %.40q, and not 1 or 0", output)
		}
		return nil
	})
}

func (j *judge) reduce(ctx context.Context, it *item) {
	j.begin(ctx, &it.reduction, func(ctx context.Context) error { return j.shrink(ctx, it) })
}

func (j *judge) shrink(ctx context.Context, it *item) error {
	output, err := j.Reduce(ctx, it.Record)
	if j.format != client.FormatBytes {
		output = bytes.TrimSuffix(output, []byte("\n"))
	}
	switch value := jsontext.Value(output); {
	case err != nil:
		return err
	case len(output) == 0:
		return errors.New("it printed nothing")
	case j.format != client.FormatBytes && bytes.IndexByte(output, '\n') >= 0:
		return errors.New("it printed more than one line")
	case j.format == client.FormatJSON && (value.Kind() != '{' || !value.IsValid()):
		return errors.New("it printed no JSON object")
	case len(output) < len(it.Data):
		it.smaller = output
	}
	return nil
}
