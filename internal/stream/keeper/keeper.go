// Package keeper is the one writer of streams. It appends publishers' records to a live
// log, seals them into files of the archive, trims the log once those meet their rule,
// and reads files and log back as one sequence.
//
// The files are the truth: a definition, and data files with an index each. The live
// log holds what follows the last index, and the catalog only remembers what they say.
package keeper

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/metadb"
)

const (
	// noteEvery is how far the catalog's summaries may lag.
	noteEvery = time.Second
	// sealers bounds the streams that are being sealed at once, and so the memory for that.
	sealers = 2
)

var backoff = sleep.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}

var (
	errStopping = client.Errorf(client.CodeBusy, "gemsd is stopping; try again when it is back")
	errReopened = client.Errorf(client.CodeBusy, "the stream is being reopened; try again")
)

// Keeper runs the streams of one archive.
type Keeper struct {
	shelf Shelf
	logs  stream.Logs
	// outside says that logs is an outside cluster.
	outside bool
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	sealing *semaphore.Weighted
	tails   tails
	history history
	// creating is held while a stream comes into being.
	creating *semaphore.Weighted

	mu    sync.Mutex
	slots map[client.Path]*slot
}

// slot is a stream that is open, or the reason why it is not.
type slot struct {
	// tried is closed after the first attempt to open it, and done after the last.
	tried, done chan struct{}
	stop        context.CancelCauseFunc
	stream      *Stream
	err         error
}

// Start opens the catalog's streams in the background. It owns logs from then on.
func Start(ctx context.Context, shelf Shelf, logs stream.Logs) (*Keeper, error) {
	k := &Keeper{shelf: shelf, logs: logs, sealing: semaphore.NewWeighted(sealers), creating: semaphore.NewWeighted(1), slots: map[client.Path]*slot{}}
	k.outside, k.history.loading = k.settings().NATS != "", semaphore.NewWeighted(historyLoaders)
	k.ctx, k.stop = context.WithCancelCause(context.Background())
	if err := k.Reopen(ctx, nil); err != nil {
		return nil, err
	}
	k.running.Go(k.keepNoting)
	return k, nil
}

// Close ends every call. What is not sealed stays in the live log.
func (k *Keeper) Close() {
	k.mu.Lock()
	k.stop(errStopping)
	k.mu.Unlock()
	k.running.Wait()
	k.logs.Close()
}

func (k *Keeper) settings() config.Streams { return k.shelf.Fleet.Config().Streams }

// Reopen stops every stream, lets meanwhile change the catalog, and opens those that it then has.
func (k *Keeper) Reopen(ctx context.Context, meanwhile func() error) (err error) {
	if err := k.creating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.creating.Release(1)
	k.mu.Lock()
	slots := slices.Collect(maps.Values(k.slots))
	k.mu.Unlock()
	for _, at := range slots {
		at.stop(errReopened)
		<-at.done
	}
	if meanwhile != nil {
		err = meanwhile()
	}
	known, failure := metadb.Get(k.ctx, k.shelf.DB, func(r *metadb.Reader) []client.Stream { return r.Streams("") })
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.slots)
	for _, s := range known {
		k.launch(s.Name)
	}
	return cmp.Or(err, failure)
}

// launch needs mu.
func (k *Keeper) launch(name client.Path) {
	if k.ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancelCause(k.ctx)
	at := &slot{tried: make(chan struct{}), done: make(chan struct{}), stop: stop}
	k.slots[name] = at
	k.running.Go(func() {
		defer close(at.done)
		defer stop(nil)
		k.keep(ctx, name, at)
	})
}

// keep runs a stream, and opens it again whenever it fails.
func (k *Keeper) keep(ctx context.Context, name client.Path, at *slot) {
	tried := sync.OnceFunc(func() { close(at.tried) })
	set := func(s *Stream, err error) (news bool) {
		k.mu.Lock()
		defer k.mu.Unlock()
		news = err != nil && (at.err == nil || at.err.Error() != err.Error())
		if at.stream, at.err = s, err; client.CodeOf(err) == client.CodeNotFound && k.slots[name] == at {
			delete(k.slots, name)
		}
		tried()
		return news
	}
	for failures := 1; ; failures++ {
		s, err := k.open(ctx, name)
		if err == nil {
			set(s, nil)
			err, failures = s.run(), 1
		}
		if err = cmp.Or(context.Cause(ctx), err); ctx.Err() != nil || client.CodeOf(err) == client.CodeNotFound {
			set(nil, err)
			return
		}
		if set(nil, err) {
			k.shelf.Log.Error().Err(err).Str("stream", string(name)).Msg("a stream is out of service")
		}
		_ = sleep.For(ctx, backoff.After(failures))
	}
}

// Find returns a stream that is open. It serves until it is removed or reopened, and then only returns errors.
func (k *Keeper) Find(ctx context.Context, name client.Path) (*Stream, error) {
	k.mu.Lock()
	at := k.slots[name]
	k.mu.Unlock()
	if at == nil {
		return nil, cmp.Or(context.Cause(k.ctx), checkName(name), notFound(name))
	}
	select {
	case <-at.tried:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case at.stream != nil && at.stream.ctx.Err() != nil:
		return nil, context.Cause(at.stream.ctx)
	case at.err != nil && client.CodeOf(at.err) != client.CodeNotFound:
		return nil, client.Errorf(client.CodeBusy, "stream %q is out of service: %v", name, at.err)
	}
	return at.stream, at.err
}

// Freshen brings streams from the catalog up to the moment.
func (k *Keeper) Freshen(streams []client.Stream) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range streams {
		switch at := k.slots[streams[i].Name]; {
		case at == nil:
		case at.stream != nil:
			streams[i] = at.stream.Describe()
		case at.err != nil && !errors.Is(at.err, errReopened):
			streams[i].Trouble, streams[i].Stalled = "it is out of service: "+at.err.Error(), true
		default:
			streams[i].Trouble = ""
		}
	}
}

// keepNoting lets the catalog know how the streams stand, for listings without gemsd and to tell a log that has gone back.
func (k *Keeper) keepNoting() {
	noted := map[*Stream]client.Stream{}
	for k.ctx.Err() == nil {
		_ = sleep.For(k.ctx, noteEvery)
		k.history.shrink()
		now := map[*Stream]client.Stream{}
		k.mu.Lock()
		for _, at := range k.slots {
			if at.stream != nil {
				now[at.stream] = atRest(at.stream.Describe())
			}
		}
		k.mu.Unlock()
		var news []client.Stream
		for s, summary := range now {
			if !reflect.DeepEqual(summary, noted[s]) {
				news = append(news, summary)
			}
		}
		if k.ctx.Err() != nil || k.note(news...) {
			noted = now
		}
	}
}

// note reports whether it succeeded. A full disk stops no stream this way.
func (k *Keeper) note(streams ...client.Stream) bool {
	return len(streams) == 0 || k.shelf.DB.Update(k.ctx, func(tx *metadb.Tx) {
		for _, s := range streams {
			tx.NoteStream(s)
		}
	}) == nil
}
