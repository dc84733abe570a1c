package keeper_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/livelog"
)

const (
	probe client.Path = "raw/probe"
	// patience only bounds a test that is going to fail.
	patience = 2 * time.Minute
)

// rig is a real engine with two stores and an embedded live log.
type rig struct {
	testing.TB
	*engine.Engine
	dir      string
	settings string
	ctx      context.Context
}

func newRig(t testing.TB, settings string) *rig {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	r := &rig{TB: t, dir: t.TempDir(), settings: settings, ctx: ctx}
	r.must(os.Mkdir(r.path("a"), 0o755))
	r.must(os.Mkdir(r.path("b"), 0o755))
	t.Cleanup(r.stop)
	r.open(engine.Create)
	_, err := r.Init(ctx)
	r.must(err)
	r.restart()
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// refused expects an error with some phrases.
func (r *rig) refused(err error, phrases ...string) {
	r.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			r.Fatalf("got %v, want an error with %q", err, phrase)
		}
	}
}

func (r *rig) open(mode engine.Mode) {
	r.Helper()
	r.stop()
	text := fmt.Sprintf("state_dir: state\nstores: [{name: a, url: %s}, {name: b, url: %s}]\n%s\n", r.path("a"), r.path("b"), r.settings)
	r.must(os.WriteFile(r.path("gems.yaml"), []byte(text), 0o600))
	cfg, err := config.Load(r.path("gems.yaml"))
	r.must(err)
	opts := engine.Options{Mode: mode, Log: zerolog.Nop()}
	if mode == engine.Daemon {
		opts.NewLogs = func(settings config.Streams) stream.Logs { return livelog.New(settings, opts.Log) }
	}
	r.Engine, err = engine.Open(r.ctx, cfg, opts)
	r.must(err)
}

func (r *rig) stop() {
	if r.Engine != nil {
		r.must(r.Close())
		r.Engine = nil
	}
}

func (r *rig) restart() { r.open(engine.Daemon) }

// lose stops the engine and deletes what matches some patterns.
func (r *rig) lose(patterns ...string) {
	r.stop()
	for _, pattern := range patterns {
		found, _ := filepath.Glob(r.path(pattern))
		for _, name := range found {
			r.must(os.RemoveAll(name))
		}
	}
}

// backUp copies a folder while the engine is stopped, and returns what puts it back.
func (r *rig) backUp(folder string) (restore func()) {
	r.stop()
	backup := filepath.Join(r.TempDir(), "backup")
	r.must(os.CopyFS(backup, os.DirFS(r.path(folder))))
	r.restart()
	return func() {
		r.lose(folder)
		r.must(os.CopyFS(r.path(folder), os.DirFS(backup)))
	}
}

func (r *rig) recover() client.RecoverReport {
	r.Helper()
	r.open(engine.Create)
	report, err := r.Recover(r.ctx, client.NoProgress)
	r.must(err)
	r.restart()
	return report
}

func (r *rig) change(req client.StreamRequest) client.Stream {
	r.Helper()
	req.Name = probe
	s, err := r.ChangeStream(r.ctx, req)
	r.must(err)
	return s
}

func (r *rig) seal() client.Stream {
	r.Helper()
	return r.change(client.StreamRequest{Action: client.StreamSeal})
}

// describe waits for the stream to open.
func (r *rig) describe() client.Stream {
	r.Helper()
	return r.change(client.StreamRequest{Action: client.StreamSeal, DryRun: true})
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		if time.Sleep(10 * time.Millisecond); r.ctx.Err() != nil {
			streams, _ := r.Streams(context.Background(), client.StreamsRequest{})
			r.Fatalf("gave up waiting until %s: %+v", what, streams)
		}
	}
}

// feed hands over what arrives on a channel.
type feed struct {
	parcels chan client.Parcel
	acked   func(client.Ack)
}

func (f feed) Next(ctx context.Context) (client.Parcel, error) {
	select {
	case p, more := <-f.parcels:
		if !more {
			return p, io.EOF
		}
		return p, nil
	case <-ctx.Done():
		return client.Parcel{}, ctx.Err()
	}
}

func (f feed) Acknowledged(ack client.Ack) error {
	f.acked(ack)
	return nil
}

func queued(parcels ...client.Parcel) chan client.Parcel {
	queue := make(chan client.Parcel, len(parcels))
	for _, p := range parcels {
		queue <- p
	}
	close(queue)
	return queue
}

// try returns the last Ack, with the refusals of all.
func (r *rig) try(publisher string, parcels ...client.Parcel) (last client.Ack, err error) {
	err = r.Publish(r.ctx, client.PublishRequest{Name: probe, Publisher: publisher}, feed{queued(parcels...), func(ack client.Ack) {
		ack.Refused = append(last.Refused, ack.Refused...)
		last = ack
	}})
	return last, err
}

func (r *rig) publish(publisher string, parcels ...client.Parcel) client.Ack {
	r.Helper()
	ack, err := r.try(publisher, parcels...)
	r.must(err)
	return ack
}

func parcel(sequence int64, records ...client.Record) client.Parcel {
	p := client.Parcel{Sequence: sequence}
	for _, record := range records {
		p.Batch.Append(record)
	}
	return p
}

func lines(sequence int64, texts ...string) client.Parcel {
	var records []client.Record
	for _, text := range texts {
		records = append(records, client.Record{Data: []byte(text)})
	}
	return parcel(sequence, records...)
}

func (r *rig) read(req client.SubscribeRequest) (records []client.Record, err error) {
	req.Name, req.NoFollow = probe, true
	err = r.Subscribe(r.ctx, req, func(d client.StreamDelivery) error {
		for record := range d.Batch.Records() {
			records = append(records, record)
		}
		return nil
	})
	return records, err
}

func from(position int64) client.SubscribeRequest {
	return client.SubscribeRequest{From: client.Start{Kind: client.FromPosition, Position: position}}
}

// holds checks the records from a position on.
func (r *rig) holds(position int64, want ...string) {
	r.Helper()
	records, err := r.read(from(position))
	r.must(err)
	var got []string
	for _, record := range records {
		got = append(got, string(record.Data))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		r.Fatalf("the stream holds %.20q, want %.20q", got, want)
	}
}

// files returns the contents of the files directly in a folder.
func (r *rig) files(folder client.Path) (contents [][]byte) {
	r.Helper()
	page, err := r.List(r.ctx, client.ListRequest{Path: folder})
	r.must(err)
	for _, f := range page.Files {
		if f.Kind == client.KindFile {
			data := make([]byte, f.Size)
			r.must(r.Fetch(r.ctx, client.FetchRequest{Files: []client.Wanted{{ID: f.ID}}}, func(pieces []client.Piece) error {
				for _, p := range pieces {
					copy(data[p.Offset:], p.Data)
				}
				return nil
			}))
			contents = append(contents, data)
		}
	}
	return contents
}

// put is put --replace.
func (r *rig) put(path client.Path, data []byte) error {
	src := &client.OneFile{Info: client.FileInfo{Path: path, Kind: client.KindFile, Size: int64(len(data)), Mode: 0o644}, Reader: bytes.NewReader(data)}
	reply, err := r.Put(r.ctx, client.PutOptions{Root: path, Replace: true}, src, client.NoProgress)
	if len(reply.Failed) > 0 {
		return fmt.Errorf("%s", reply.Failed[0].Reason)
	}
	return err
}
