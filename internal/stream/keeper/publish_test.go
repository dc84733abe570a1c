package keeper_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/stream/keeper"
)

func TestMalformedRecordsAreRefusedByNumberAndTheRestGoOn(t *testing.T) {
	r := newRig(t, "")
	r.change(client.StreamRequest{Action: client.StreamSet, Format: client.FormatJSON})
	file := func(path client.Path, text string) *client.RecordFile {
		r.must(r.put(path, []byte(text)))
		return &client.RecordFile{Path: path, Size: int64(len(text)), SHA256: sha256.Sum256([]byte(text))}
	}
	good, changed := file(probe+"/files/good", `{"big":1}`), file(probe+"/files/changed", `{}`)
	changed.SHA256[0]++
	bad := []client.Record{
		{Data: []byte(`{"a":`)}, {Data: []byte(`[1]`)}, {Data: []byte(`{} {}`)}, {Data: []byte("{\n}")},
		{Data: fmt.Appendf(nil, `{"a":"%s"}`, strings.Repeat("x", client.MaxInline))},
		{Data: []byte(`{}`), Name: "a\x00b"},
		{File: file("secret/file", `{}`)}, {File: changed}, {File: file(probe+"/files/text", "no JSON")},
		{File: &client.RecordFile{Path: probe + "/../../secret/file", Size: 2, SHA256: sha256.Sum256([]byte(`{}`))}},
		{File: good, Data: []byte(`{}`)},
	}
	began := time.Now()
	forged := []client.Record{{Data: []byte(`{"a":1}`), Position: 70, Time: began.Add(-time.Hour)}, {Data: []byte(`{"a":2}`), Position: 900, Time: began.Add(time.Hour)}}
	ack := r.publish("p", parcel(0, append(bad, client.Record{File: good})...), parcel(int64(len(bad)+1), forged...))
	if len(ack.Refused) != len(bad) || ack.Refused[len(bad)-1].Sequence != int64(len(bad)-1) || ack.End != 3 {
		t.Fatalf("got %+v", ack)
	}
	r.seal()
	r.restart()
	r.must(r.put(good.Path, []byte("replaced")))
	r.holds(0, `{"big":1}`, `{"a":1}`, `{"a":2}`)
	if records, _ := r.read(from(2)); records[0].Position != 2 || records[0].Time.After(time.Now()) || records[0].Time.Before(began) {
		t.Fatalf("the publisher chose the position or the time: %+v", records)
	}

	many := lines(0, slices.Repeat([]string{""}, 5000)...)
	if ack := r.publish("q", many, lines(5000, `{}`)); len(ack.Refused) != 5000 || ack.End != 4 {
		t.Fatalf("got %d refusals and the end %d", len(ack.Refused), ack.End)
	}
}

func TestBadRequestsAreRefusedAsUsage(t *testing.T) {
	r := newRig(t, "")
	miscounted := lines(1, "b")
	miscounted.Batch.Count++
	for phrase, p := range map[string]client.Parcel{
		"send those between": lines(5, "gap"),
		"malformed":          miscounted,
		"limits":             {Sequence: 1, Checkpoint: strings.Repeat("c", client.MaxCheckpoint+1)},
	} {
		ack, err := r.try("p", lines(0, "a"), p)
		if r.refused(err, phrase); client.CodeOf(err) != client.CodeUsage || ack.Sequence != 1 {
			t.Fatalf("%s: got %+v and %v", phrase, ack, err)
		}
	}
	_, err := r.try("two\nlines")
	r.refused(err, "publisher's name")
	for phrase, req := range map[string]client.StreamRequest{
		"needs a name":     {},
		"limit is":         {Name: client.Path(strings.Repeat("n", keeper.MaxName+1))},
		"as a part":        {Name: "a/.gems-stream"},
		"not a format":     {Name: "a", Format: "xml"},
		"has the format":   {Name: probe, Format: client.FormatBytes},
		"file's size":      {Name: probe, Sealing: &client.Sealing{Size: 1 << 40}},
		"time until":       {Name: probe, Sealing: &client.Sealing{Seconds: -1}},
		"only the stream ": {Name: probe + "/0000000000000000.txt"},
	} {
		req.Action = client.StreamSet
		_, err := r.ChangeStream(r.ctx, req)
		r.refused(err, phrase)
	}
	r.holds(0, "a")
}

func TestALaterCallUnderOneNameEndsTheEarlier(t *testing.T) {
	r := newRig(t, "")
	var acked atomic.Int64
	first, ended := feed{make(chan client.Parcel, 1), func(ack client.Ack) { acked.Store(ack.Sequence) }}, make(chan error)
	first.parcels <- lines(0, "a")
	go func() { ended <- r.Publish(r.ctx, client.PublishRequest{Name: probe, Publisher: "p"}, first) }()
	r.eventually("the first is acknowledged", func() bool { return acked.Load() == 1 })
	r.publish("p", lines(0, "a", "b"))
	if err := <-ended; client.CodeOf(err) != client.CodeReplaced {
		t.Fatalf("the first ended with %v", err)
	}
	r.holds(0, "a", "b")
}

func TestFilesEndAtLandmarksAtTheirSizeAndInTime(t *testing.T) {
	r := newRig(t, "")
	sealed := func(sealing client.Sealing, unsealed int64, p client.Parcel) (sizes []int) {
		r.change(client.StreamRequest{Action: client.StreamSet, Sealing: &sealing})
		r.publish("p", p)
		r.eventually("it is sealed", func() bool { return r.describe().UnsealedRecords == unsealed })
		for _, f := range r.files(probe) {
			sizes = append(sizes, len(f))
		}
		return sizes
	}
	plain, landmark := client.Record{Data: []byte("a")}, client.Record{Data: []byte("b"), Landmark: true}
	if sizes := sealed(client.Sealing{AtLandmarks: true}, 1, parcel(0, plain, plain, landmark, landmark, plain)); !slices.Equal(sizes, []int{6, 2}) {
		t.Fatalf("at landmarks: %v", sizes)
	}
	if sizes := sealed(client.Sealing{Seconds: 0.1}, 0, parcel(5, landmark, plain)); sizes[len(sizes)-1]+sizes[len(sizes)-2] < 6 {
		t.Fatalf("in time: %v", sizes)
	}
	if sizes := sealed(client.Sealing{Size: 1000}, 5, lines(7, slices.Repeat([]string{strings.Repeat("x", 99)}, 25)...)); !slices.Equal(sizes[len(sizes)-2:], []int{1000, 1000}) {
		t.Fatalf("by size: %v", sizes)
	}
}

func TestNothingLeavesTheLogBelowItsRuleAndAFullLogPushesBack(t *testing.T) {
	r := newRig(t, "rules: [{name: all, copies: 2}]\nstreams: {live_limit: 5MB}")
	r.publish("p")
	r.must(os.Rename(r.path("b"), r.path("away")))
	var parcels []client.Parcel
	for n := range int64(60) {
		parcels = append(parcels, lines(n, fmt.Sprintf("%0200000d", n)))
	}
	var waiting atomic.Value
	ended := make(chan error)
	go func() {
		ended <- r.Publish(r.ctx, client.PublishRequest{Name: probe, Publisher: "p"}, feed{queued(parcels...), func(ack client.Ack) { waiting.Store(ack.Waiting) }})
	}()
	r.eventually("the publisher is told why it waits", func() bool {
		text, _ := waiting.Load().(string)
		return strings.Contains(text, "live_limit") && strings.Contains(text, "below their rule")
	})
	status, err := r.Status(r.ctx)
	r.must(err)
	if s := r.describe(); s.Records == 60 || status.Streams.UnsealedRecords != s.Records || !strings.Contains(fmt.Sprint(status.Notes), "below their rule") {
		t.Fatalf("got %+v and %+v", s, status)
	}
	r.must(os.Rename(r.path("away"), r.path("b")))
	r.eventually("all is published and sealed", func() bool {
		_, err := r.Repair(r.ctx, client.RepairRequest{Now: true}, client.NoProgress)
		r.must(err)
		s := r.seal()
		return s.Records == 60 && s.UnsealedRecords == 0
	})
	r.must(<-ended)
	if waiting.Load() != "" || r.describe().Trouble != "" {
		t.Fatalf("still waiting: %q", waiting.Load())
	}
}

func TestStreamsGoOnWhileEveryStoreIsAway(t *testing.T) {
	r := newRig(t, "")
	r.publish("p", lines(0, "a"))
	r.seal()
	r.stop()
	r.must(errors.Join(os.Rename(r.path("a"), r.path("a.away")), os.Rename(r.path("b"), r.path("b.away"))))
	r.restart()
	r.publish("p", lines(0, "a", "b"))
	r.holds(1, "b")
	_, err := r.ChangeStream(r.ctx, client.StreamRequest{Name: probe, Action: client.StreamRemove})
	r.refused(err, "sealing")
	r.publish("p", lines(2, "c"))

	r.open(engine.Read)
	status, err := r.Status(r.ctx)
	if r.must(err); status.Streams.Streams != 1 || status.Streams.UnsealedRecords != 2 || status.Streams.UnsealedBytes != 2 {
		t.Fatalf("without gemsd: %+v", status.Streams)
	}
	_, err = r.try("p")
	r.refused(err, "need gemsd")
}

func TestClosingEndsSubscribersAndPublishers(t *testing.T) {
	r := newRig(t, "")
	r.publish("p", lines(0, "a"))
	ended := make(chan error, 2)
	go func() {
		ended <- r.Subscribe(r.ctx, client.SubscribeRequest{Name: probe}, func(client.StreamDelivery) error { return nil })
	}()
	go func() {
		err := r.Publish(r.ctx, client.PublishRequest{Name: probe, Publisher: "idle"}, feed{nil, func(client.Ack) {}})
		if client.CodeOf(err) == client.CodeUsage {
			err = nil
		}
		ended <- err
	}()
	r.eventually("both are there", func() bool { s := r.describe(); return s.Subscribers == 1 && s.Publishers == 1 })
	if s := r.change(client.StreamRequest{Action: client.StreamClose}); !s.Closed || s.UnsealedRecords != 0 {
		t.Fatalf("got %+v", s)
	}
	r.must(errors.Join(<-ended, <-ended))
	id := r.describe().ID
	r.lose("state")
	r.recover()
	_, err := r.try("p", lines(1, "b"))
	r.refused(err, "closed")
	if r.holds(0, "a"); r.describe().ID != id {
		t.Fatal("a closed stream loses nothing with its log, yet has a new id")
	}
}

// BenchmarkPublish sends 100-byte records, with sealing onto two stores.
func BenchmarkPublish(b *testing.B) {
	const records = 8000
	r := newRig(b, "")
	r.publish("p")
	p, f := lines(0, slices.Repeat([]string{strings.Repeat("x", 100)}, records)...), feed{make(chan client.Parcel), func(client.Ack) {}}
	b.SetBytes(records * 100)
	b.ResetTimer()
	go func() {
		defer close(f.parcels)
		for n := range int64(b.N) {
			fresh := p
			fresh.Sequence, fresh.Batch.Packed = n*records, slices.Clone(p.Batch.Packed)
			copy(fresh.Batch.Packed[2:], fmt.Sprint(n)) // equal files would be stored once
			f.parcels <- fresh
		}
	}()
	r.must(r.Publish(r.ctx, client.PublishRequest{Name: probe, Publisher: "p"}, f))
	r.seal()
}
