package mirror

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// fileChunk is how much of a file one frame holds.
	fileChunk = 256 << 10
	// takeWait is how long a node, or a reader, may leave a part of what it is sent unread.
	takeWait = 2 * time.Minute
)

var errEnough = errors.New("that was all that was asked for")

// Handler answers the nodes. It must be behind mesh.Trust.Guard.
func (o *Origin) Handler() http.Handler {
	mux := http.NewServeMux()
	pullRoute.mount(mux, o, o.pull)
	fileRoute.mount(mux, o, o.file)
	reportRoute.mount(mux, o, o.hear)
	return mux
}

func (r route[Ask, Answer]) mount(mux *http.ServeMux, o *Origin, do func(context.Context, mesh.Peer, Ask, func(Answer) error) error) {
	mux.HandleFunc("POST "+r.path(), func(w http.ResponseWriter, req *http.Request) {
		var ask Ask
		in := wire.NewReader(req.Body)
		node, known := o.peer(mesh.Caller(req))
		if !known || in.Receive(wire.KindRequest, &ask, maxAsk) != nil {
			http.Error(w, "this is not a node's request", http.StatusBadRequest)
			return
		}
		out := wire.NewWriter(flushing{w})
		stop := everyBeat(func() { _ = out.Ping() }) // the next frame fails too
		err := do(req.Context(), node, ask, func(answer Answer) error { return out.Send(wire.KindData, &answer) })
		stop()
		_ = out.Send(wire.KindResult, resultOf(err)) // there is nobody left to tell
	})
}

func resultOf(err error) *wire.Result[wire.None] {
	if err == nil {
		return &wire.Result[wire.None]{}
	}
	return &wire.Result[wire.None]{Failure: &wire.Failure{Code: string(client.CodeOf(err)), Message: err.Error()}}
}

// everyBeat calls do at every heartbeat, until stop has returned.
func everyBeat(do func()) (stop func()) {
	var beating sync.WaitGroup
	stopped := make(chan struct{})
	beating.Go(func() {
		for tick := time.Tick(client.Heartbeat); ; {
			select {
			case <-tick:
				do()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		beating.Wait()
	}
}

// flushing sends every write at once, and gives up on a node that has stopped reading.
type flushing struct{ w http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	control := http.NewResponseController(f.w)
	defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // a broken connection is not used again
	for part := range slices.Chunk(p, fileChunk) {
		_ = control.SetWriteDeadline(time.Now().Add(takeWait)) // the write fails too
		if _, err := f.w.Write(part); err != nil {
			return 0, err
		}
	}
	return len(p), control.Flush()
}

// sourceOf finds the stream that a node has a copy of. It fails with client.CodeNotFound if
// that was removed, and with codeDiverged if the copy may have records that gemsd has lost.
func (o *Origin) sourceOf(ctx context.Context, c claim) (stream.Source, error) {
	diverged := client.Errorf(codeDiverged, "the live log of %s is not the one that was copied", c.Name)
	src, err := o.control.Source(ctx, c.Name)
	switch {
	case client.CodeOf(err) == client.CodeNotFound && c.Boot != o.boot:
		return nil, diverged
	case err != nil:
		return nil, err
	}
	switch about := src.Describe(); {
	case about.ID != c.ID || c.Newest != nil && c.Newest.Position >= about.Records:
		return nil, diverged
	// Sealed history cannot have changed under this run, and costs reading a file.
	case c.Newest == nil, c.Boot == o.boot && c.Newest.Position < o.factsOf(about).Sealed:
		return src, nil
	}
	var found time.Time
	err = src.Read(ctx, c.Newest.Position, func(b client.Batch) error {
		for r := range b.Records() {
			found = r.Time
			break
		}
		return errEnough
	})
	if !errors.Is(err, errEnough) {
		// Not wrapped: a missing file says nothing about the stream.
		return nil, client.Errorf(client.CodeFailed, "compare the copy of %s with the stream: %v", c.Name, err)
	} else if !found.Equal(c.Newest.Time) {
		return nil, diverged
	}
	return src, nil
}

// open is sourceOf for a node that wants bytes.
func (o *Origin) open(ctx context.Context, node mesh.Peer, c claim) (stream.Source, error) {
	src, err := o.sourceOf(ctx, c)
	if err != nil {
		return nil, err
	}
	return src, o.mayPull(node, src.Describe())
}

func (o *Origin) pull(ctx context.Context, node mesh.Peer, ask pullAsk, send func(pulled) error) error {
	src, err := o.open(ctx, node, ask.claim)
	if err != nil {
		return err
	}
	sendState := func() error {
		about := src.Describe()
		state := pulled{Stream: new(o.factsOf(about))}
		if settler, ok := src.(stream.Settler); ok {
			state.Settled.Position, state.Settled.Time = settler.Settled()
		}
		if err := o.mayPull(node, about); err != nil {
			return err
		}
		return send(state)
	}
	if err := sendState(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := everyBeat(func() {
		if err := sendState(); err != nil {
			cancel(err)
		}
	})
	err = src.Read(ctx, ask.From, func(b client.Batch) error {
		if err := send(pulled{Batch: b}); err != nil || b.End() < ask.Until {
			return err
		}
		return errEnough
	})
	stop()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil, errors.Is(err, errEnough):
		return sendState()
	}
	return err
}

func (o *Origin) file(ctx context.Context, node mesh.Peer, ask fileAsk, send func([]byte) error) error {
	src, err := o.open(ctx, node, ask.claim)
	if err != nil {
		return err
	}
	if _, below := ask.File.Path.Below(ask.Name); !below || ask.File.Path.Validate() != nil {
		return client.Errorf(client.CodeDenied, "%.200q is no file of the stream %s", ask.File.Path, ask.Name)
	}
	data, err := src.Load(ctx, ask.File)
	for part := range slices.Chunk(data, fileChunk) {
		if err == nil {
			err = send(part)
		}
	}
	return err
}

// hear takes a node's report, and tells it what to keep.
func (o *Origin) hear(ctx context.Context, node mesh.Peer, last report, send func(orders) error) error {
	o.mu.Lock()
	o.reports[node.Name] = last
	maps.DeleteFunc(o.leases[node.Name], func(_ string, until time.Time) bool { return time.Now().After(until) })
	o.mu.Unlock()
	mirrored, err := o.mirroredStreams(ctx)
	if err != nil {
		return err
	}
	var told orders
	cfg, reported := o.control.Config(), map[string]bool{}
	for _, held := range last.Holdings {
		if reported[held.ID] = true; held.Boot == o.boot {
			held.Newest = nil // it has been compared, and is again whenever a pull begins
		}
		switch src, err := o.sourceOf(ctx, held.claim); {
		case client.CodeOf(err) == codeDiverged:
			told.Diverged = append(told.Diverged, held.ID)
		case client.CodeOf(err) == client.CodeNotFound, err == nil && Barred(cfg, held.Name, node) != "":
			told.Drop = append(told.Drop, held.ID)
		case err != nil: // the copy stays as it is
		case slices.Contains(src.Describe().Mirrors, string(node.Name)):
			told.Mirror = append(told.Mirror, o.factsOf(src.Describe()))
		default:
			told.Keep = append(told.Keep, o.factsOf(src.Describe()))
		}
	}
	for _, s := range mirrored {
		if !reported[s.ID] && slices.Contains(s.Mirrors, string(node.Name)) && Barred(cfg, s.Name, node) == "" {
			told.Mirror = append(told.Mirror, o.factsOf(s))
		}
	}
	return send(told)
}
