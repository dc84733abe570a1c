package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/query"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/keeper"
	"github.com/gems-archive/gems/internal/stream/mirror"
	"github.com/gems-archive/gems/internal/stream/view"
	"github.com/gems-archive/gems/metadb"
)

// sealBeginEvery is how often sealing lists the journal. A busy stream commits many times a second.
const sealBeginEvery = 5 * time.Second

var errStreamsNeedDaemon = client.Errorf(client.CodeUsage, "streams need gemsd, which is not running; start it, or set it up with `gemsctl service install`")

// streamParts serve streams. keeper and views are nil except in gemsd.
type streamParts struct {
	keeper *keeper.Keeper
	views  *view.Server
	origin *mirror.Origin

	mu sync.Mutex
	// begun is when sealing last found that it may write, under that configuration.
	begun      time.Time
	begunUnder *config.Config
}

// openStreams starts the streams that there are.
func (e *Engine) openStreams(ctx context.Context, newLogs func(config.Streams) stream.Logs) (err error) {
	if newLogs != nil {
		e.streams.views = e.newViews()
		e.streams.keeper, err = keeper.Start(ctx, e.shelf(), newLogs(e.archive.Fleet.Config().Streams))
		e.openMirrors()
	}
	return err
}

func (e *Engine) closeStreams() {
	if e.streams.keeper != nil {
		e.streams.keeper.Close()
	}
}

func (e *Engine) shelf() keeper.Shelf {
	return keeper.Shelf{Archive: e.archive, Fetch: e.workshop.Fetch, Writing: e.writeForStream}
}

func (e *Engine) writeForStream(ctx context.Context, change func() error) error {
	if err := e.mayAdd(ctx); err != nil {
		return err
	}
	s, cfg := &e.streams, e.archive.Fleet.Config()
	s.mu.Lock()
	begun, fresh := s.begun, s.begunUnder == cfg && time.Since(s.begun) < sealBeginEvery
	s.mu.Unlock()
	var err error
	if !fresh {
		err, begun = e.begin(ctx, fleet.Brisk), time.Now()
	}
	if err == nil {
		err = change()
		e.wake()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun, s.begunUnder = begun, cfg; err != nil {
		s.begunUnder = nil
	}
	return err
}

// recoverStreams enters the streams that a recovery has found, and then lets the catalog change again.
func (e *Engine) recoverStreams(ctx context.Context, report *client.RecoverReport, reopen func() error) error {
	restore := func() error {
		notes, err := e.shelf().Restore(ctx)
		if report.Notes = append(report.Notes, notes...); err != nil {
			return err
		}
		return reopen()
	}
	if e.streams.keeper == nil {
		return restore()
	}
	return e.streams.keeper.Reopen(ctx, restore)
}

// streamsIn lists the streams at and below a path, as they are now.
func (e *Engine) streamsIn(r *metadb.Reader, under client.Path) []client.Stream {
	streams := r.Streams(under)
	if e.streams.keeper != nil {
		e.streams.keeper.Freshen(streams)
	}
	if e.streams.origin != nil {
		e.streams.origin.Annotate(streams)
	}
	return streams
}

// Streams implements client.Service.
func (e *Engine) Streams(ctx context.Context, req client.StreamsRequest) ([]client.Stream, error) {
	var expr query.Expr = query.And{}
	streams, err := metadb.Get(ctx, e.archive.DB, func(r *metadb.Reader) []client.Stream { return e.streamsIn(r, req.Path) })
	if err = cmp.Or(checkPaths(req.Path), err); err == nil && req.Expr != "" {
		expr, err = parseForStreams(req, streams)
	}
	if err != nil {
		return nil, err
	}
	rules := e.archive.Fleet.Config().Rules
	return slices.DeleteFunc(append([]client.Stream{}, streams...), func(s client.Stream) bool {
		folder := client.File{FileInfo: client.FileInfo{Path: s.Name, Size: s.Bytes, MTime: s.Last}, Added: s.Created, Meta: s.Meta, Rule: rules.ForFolder(string(s.Name))}
		fields := query.OfFile(&folder)
		return !expr.Holds(func(f query.Field) (query.Datum, bool) {
			if f == query.State || f == query.Copies || f == query.MTime && s.Last.IsZero() {
				return query.Datum{}, false
			}
			return fields(f)
		})
	}), nil
}

func parseForStreams(req client.StreamsRequest, streams []client.Stream) (query.Expr, error) {
	var keys []string
	for _, s := range streams {
		for key := range s.Meta.All() {
			keys = append(keys, key)
		}
	}
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	opts := query.Options{Respell: func(key string) string { return client.SpellKey(key, keys) }}
	if req.Zone != "" {
		zone, _ := time.LoadLocation(req.Zone)
		opts.Zone = cmp.Or(zone, time.UTC)
	}
	return query.Parse(req.Expr, opts)
}

// addStreams fills in what a status says of streams.
func (e *Engine) addStreams(r *metadb.Reader, status *client.Status) {
	const named = 5
	streams, troubled := e.streamsIn(r, ""), 0
	for _, s := range streams {
		if s.Trouble == "" {
			continue
		} else if troubled++; troubled <= named {
			status.Notes = append(status.Notes, fmt.Sprintf("Stream %q: %s.", s.Name, s.Trouble))
		}
	}
	if status.Streams = client.SumStreams(streams); troubled > named {
		status.Notes = append(status.Notes, fmt.Sprintf("%d more streams are in trouble; `gemsctl stream ls` says why.", troubled-named))
	}
}

// streamCauses calls a person for trouble that has outlasted an outage's grace, or that has stopped a stream.
func (e *Engine) streamCauses(r *metadb.Reader, found causes) {
	cfg, troubled := e.archive.Fleet.Config(), 0
	for _, s := range e.streamsIn(r, "") {
		if s.Trouble != "" && (s.Stalled || s.UnsealedRecords == 0 || e.archive.Now().Sub(s.UnsealedSince) > cfg.Repair.Grace) {
			troubled++
		}
	}
	if troubled > 0 {
		found.addf("streams", "%s in trouble; `gemsctl stream ls` says why", fleet.Count(troubled, "stream is", "streams are"))
	}
}

// ChangeStream implements client.Service.
func (e *Engine) ChangeStream(ctx context.Context, req client.StreamRequest) (client.Stream, error) {
	if e.streams.keeper == nil {
		return client.Stream{}, errStreamsNeedDaemon
	}
	if err := e.checkMirrors(ctx, req); err != nil {
		return client.Stream{}, err
	}
	return e.streams.keeper.Change(ctx, req)
}

// Publish implements client.Service.
func (e *Engine) Publish(ctx context.Context, req client.PublishRequest, feed client.Feed) error {
	if e.streams.keeper == nil {
		return errStreamsNeedDaemon
	}
	return e.streams.keeper.Publish(ctx, req, feed)
}

// findStream returns a stream as a stream.Source.
func (e *Engine) findStream(ctx context.Context, name client.Path) (*keeper.Stream, error) {
	if e.streams.keeper == nil {
		return nil, errStreamsNeedDaemon
	}
	return e.streams.keeper.Find(ctx, name)
}

// Subscribe implements client.Service.
func (e *Engine) Subscribe(ctx context.Context, req client.SubscribeRequest, deliver client.DeliverFunc) error {
	src, err := e.findStream(ctx, req.Name)
	if err != nil {
		return err
	}
	defer src.Attend()()
	deliver = e.pipelines.OnDemand(ctx, req.Name, deliver)
	if now := src.Describe(); req.Resume != nil && now.Continues(*req.Resume) {
		req.Resume = &client.Cursor{Stream: now.ID, Position: req.Resume.Position, Sampled: req.Resume.Sampled}
	}
	return e.streams.views.Serve(ctx, src, req, deliver)
}
