package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// forgetFailures is the time after which a stateful stage's failures stop counting, even if it has printed nothing.
const forgetFailures = time.Hour

var errFinished = errors.New("the stage has finished")

// stateful is the flow of a group that sees all of its input. Nothing can save a process's state,
// so every process is given the input from its start, and what was emitted already is left out.
// If up does not repeat itself, it is recorded.
func (r *run) stateful(g *group, up flow, repeats bool) flow {
	return func(ctx context.Context, from mark, emit emitFunc) error {
		var workers sync.WaitGroup
		defer workers.Wait()
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		t := &team{run: r, group: g, size: int32(r.processes(g)), emitted: from.Done, emit: emit, changed: make(chan struct{})}
		t.read.Store(&from.Read)
		input := func(ctx context.Context, yield stage.Sink) error { return t.replay(ctx, up, yield) }
		if !repeats {
			recording, err := openTape(r.dir, g.Name, r.scratch)
			if err != nil {
				return err
			}
			workers.Go(func() { recording.record(ctx, up, r.awaitRoom) })
			input = recording.play
		}
		for member := range t.size {
			workers.Go(func() { stop(t.serve(ctx, member, input)) })
		}
		<-ctx.Done()
		if err := context.Cause(ctx); !errors.Is(err, errFinished) {
			return err
		}
		return nil
	}
}

// team is the processes of a stateful group: the leader, whose output counts, and a standby that keeps in step.
type team struct {
	run    *run
	group  *group
	size   int32
	emit   emitFunc
	leader atomic.Int32
	// read is the furthest place in the source that a member has been given.
	read atomic.Pointer[client.Cursor]

	// mu is held while the leader emits, so back-pressure is not taken for silence.
	mu      sync.Mutex
	emitted tally
	// changed is closed when emitted or leader change.
	changed     chan struct{}
	failures    int
	lastFailure time.Time
}

// replay feeds a member from the start of the source, if that still has all that the output was made from.
func (t *team) replay(ctx context.Context, source flow, yield stage.Sink) error {
	if read := *t.read.Load(); read.Stream != "" && t.run.Spec.Source.Stream != "" {
		if err := t.run.checkKept(ctx, t.run.Spec.Source.Stream, read); err != nil {
			return err
		}
	}
	return source(ctx, mark{}, func(entries []entry) error {
		items := itemsOf(entries)
		if len(items) == 0 {
			return nil
		}
		at := new(entries[len(entries)-1].after.At)
		for read := t.read.Load(); read.Position < at.Position && !t.read.CompareAndSwap(read, at); {
			read = t.read.Load()
		}
		return yield(items)
	})
}

func (t *team) announce() {
	close(t.changed)
	t.changed = make(chan struct{})
}

// serve runs one member's process, and another when that fails.
func (t *team) serve(ctx context.Context, me int32, input stage.Feed) error {
	// quitAt counts the output of the last process, if that ended well but before its input did.
	quitAt := int64(-1)
	for failures := 0; ; failures++ {
		var made tally
		began, fed := time.Now(), false
		feed := func(ctx context.Context, yield stage.Sink) error {
			err := input(ctx, yield)
			fed = err == nil
			return err
		}
		_, err := t.run.attempt(ctx, t.group, feed, func(host string, items []stage.Item) error { return t.pass(ctx, me, host, &made, items) }, func(name string, text []byte) {
			if t.leader.Load() == me {
				t.run.log.write(name, text)
			}
		})
		switch {
		case err != nil:
		case fed:
			return t.finish(ctx, me, made)
		case quitAt == made.Count:
			t.run.log.note(t.group.Name, "the command has ended before its input did")
			return t.finish(ctx, me, made)
		default:
			// A shell's pipe also ends well when one of its first programs is killed. Unlike head, that does not happen twice.
			quitAt, err = made.Count, errHost
		}
		if time.Since(began) > shunFor {
			failures = 0
		}
		if err := t.failed(me, err); err != nil {
			return err
		}
		if err := sleep.For(ctx, backoff.After(failures+1)); err != nil {
			return err
		}
	}
}

// failed hands the lead on, and returns an error if there is no use in trying again.
func (t *team) failed(me int32, err error) error {
	failure, ofCommand := errors.AsType[*stage.Failure](err)
	if !ofCommand && !errors.Is(err, errHost) {
		return err
	}
	if ofCommand && failure.MustBuffer {
		if !t.group.buffered.Swap(true) {
			t.run.log.note(failure.Stage, failure.Reason)
		}
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.leader.CompareAndSwap(me, (me+1)%t.size) {
		return nil
	}
	if t.announce(); !ofCommand {
		return nil
	}
	if time.Since(t.lastFailure) > forgetFailures {
		t.failures = 0
	}
	if t.failures, t.lastFailure = t.failures+1, time.Now(); t.failures > t.group.Retries {
		return fmt.Errorf("stage %s failed after %d items of output: %s", failure.Stage, t.emitted.Count, failure.Reason)
	}
	t.run.log.note(failure.Stage, "another process takes over: "+failure.Reason)
	return nil
}

// pass leaves out the items that have been emitted, and emits the others once the member leads.
func (t *team) pass(ctx context.Context, me int32, host string, made *tally, items []stage.Item) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		for ; len(items) > 0 && made.Count < t.emitted.Count; items = items[1:] {
			if err := made.add(items[0]); err != nil {
				return err
			}
		}
		if len(items) == 0 {
			return nil
		}
		if t.leader.Load() == me {
			break
		}
		if err := t.standBy(ctx, me, *made); err != nil {
			return err
		}
	}
	if !t.agrees(*made) {
		return errDiverged(t.group.Name)
	}
	entries := make([]entry, len(items))
	for i, item := range items {
		if err := made.add(item); err != nil {
			return err
		}
		entries[i] = entry{Item: item, after: mark{Done: *made, Read: *t.read.Load()}, from: client.Path("stage " + t.group.chain[len(t.group.chain)-1].Stage), position: made.Count - 1}
	}
	t.run.placer.working(t.group, host)
	t.emitted, t.failures = *made, 0
	defer t.announce()
	return cmp.Or(ctx.Err(), t.emit(entries))
}

func (t *team) agrees(made tally) bool { return made == t.emitted || t.group.Varies }

// standBy waits for news. A member that is ahead of a silent leader takes the lead.
func (t *team) standBy(ctx context.Context, me int32, made tally) error {
	changed := t.changed
	t.mu.Unlock()
	silent, err := pause(ctx, stage.Silence, changed)
	t.mu.Lock()
	if silent && changed == t.changed && made.Count >= t.emitted.Count && t.agrees(made) {
		t.run.log.note(t.group.Name, "the standby takes over from a process that is silent")
		t.leader.Store(me)
		t.announce()
	}
	return err
}

// finish ends the flow once a member whose process has ended well leads.
func (t *team) finish(ctx context.Context, me int32, made tally) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.leader.Load() != me {
		if err := t.standBy(ctx, me, made); err != nil {
			return err
		}
	}
	if !t.agrees(made) {
		return errDiverged(t.group.Name)
	}
	return errFinished
}
