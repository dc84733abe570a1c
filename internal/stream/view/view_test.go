package view

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/quality"
	"github.com/gems-archive/gems/internal/stream/streamtest"
)

var (
	epoch     = time.Date(2027, 1, 3, 14, 0, 0, 0, time.UTC)
	fromStart = client.Start{Kind: client.FromStart}
)

// seen is a record as a subscriber got it, and every cursor that it was given from there until the next record.
type seen struct {
	text    string
	cursors []client.Cursor
}

// collect returns the place before the first record, and then the records.
func collect(t *testing.T, s *Server, src stream.Source, req client.SubscribeRequest) []seen {
	t.Helper()
	all := []seen{{}}
	err := s.Serve(t.Context(), src, req, func(d client.StreamDelivery) error {
		for r := range d.Batch.Records() {
			all = append(all, seen{string(r.Data), []client.Cursor{d.After(r)}})
		}
		all[len(all)-1].cursors = append(all[len(all)-1].cursors, d.Next)
		return d.Batch.Check()
	})
	if err != nil {
		t.Error(err)
	}
	return all
}

func texts(all []seen) (lines []string) {
	for _, s := range all[1:] {
		lines = append(lines, s.text)
	}
	return lines
}

func through(t *testing.T, v client.View, lines ...string) []string {
	t.Helper()
	src := streamtest.New("probe", client.FormatLines)
	for i, line := range lines {
		src.Append(client.Record{Data: []byte(line), Time: epoch.Add(time.Duration(i) * time.Second), Name: fmt.Sprint("event", i)})
	}
	return texts(collect(t, New(Options{}), src, client.SubscribeRequest{From: fromStart, NoFollow: true, View: v}))
}

func TestWhereSeesFieldsAndProperties(t *testing.T) {
	lines := []string{
		`{"T":300,"state":"open","size":1,"probe":{"id":"a\u0062","xy":[4,5]},"at":"2026-05-01T10:00:00Z"}`,
		` {"T": "310", "probe.id": "c", "ok": true, "position": 99, "id": 12345678901234567890}` + "\r",
		`{"T":320,"cut short`,
		`ERROR in valve 7`,
		`41.5`,
		`{"T":null,"ok":false} trailing`,
		"\ufeff" + `{"T":1,"T":3.3e2}`,
	}
	for where, want := range map[string][]int{
		`T >= 300`:                        {0, 6},
		`T == "310"`:                      {1},
		`!has(T)`:                         {2, 3, 4, 5},
		`state == "open" && size == 1`:    {0},
		`probe.id in ["ab", "c"]`:         {0, 1},
		`probe.xy.1 == 5`:                 {0},
		`ok`:                              {1},
		`id == 12345678901234567890`:      {1},
		`id == 12345678901234567891`:      nil,
		`at < 2026-06-01`:                 {0},
		`position >= 5`:                   {1, 5, 6},
		`has(position) && position >= 5`:  {1},
		`record.position < 2`:             {0, 1},
		`time >= "2027-01-03T14:00:05Z"`:  {5, 6},
		`name == "event3"`:                {3},
		`text contains "ERROR"`:           {3},
		`text > 40 || text matches "7$" `: {3, 4},
	} {
		var wanted []string
		for _, i := range want {
			wanted = append(wanted, lines[i])
		}
		if got := through(t, client.View{Where: where}, lines...); !slices.Equal(got, wanted) {
			t.Errorf("%s gave %q, want %q", where, got, wanted)
		}
	}
}

func TestFieldsSamplesAndWindows(t *testing.T) {
	lines := []string{`{"T":1.0,"p":{"a": [1, 2]}}`, `{"T":3}`, `{"T":"warm"}`, `{"T":8}`, `plain`}
	const first, second = `{"start":"2027-01-03T14:00:00Z","end":"2027-01-03T14:00:04Z",`, `{"start":"2027-01-03T14:00:04Z","end":"2027-01-03T14:00:08Z",`
	for _, c := range []struct {
		view client.View
		want []string
	}{
		{client.View{Fields: []string{"p", "T", "p.a.0", "T"}, Where: "position < 2"}, []string{`{"p":{"a":[1,2]},"T":1.0,"p.a.0":1}`, `{"T":3}`}},
		{client.View{Fields: []string{"time", "text", "T"}, Where: "position == 4"}, []string{`{"time":"2027-01-03T14:00:04Z","text":"plain"}`}},
		{client.View{Every: client.Duration(2 * time.Second)}, []string{lines[0], lines[2], lines[4]}},
		{client.View{Every: client.Duration(2 * time.Second), Where: "T > 0"}, []string{lines[0], lines[3]}},
		{client.View{Window: client.Duration(4 * time.Second), Aggregates: []string{"count(T)", "sum(T)", "AVG( T )", "min(T)", "max(T)", "last(T)"}}, []string{
			first + `"count":4,"count_T":4,"sum_T":12,"mean_T":4,"min_T":1.0,"max_T":8,"last_T":8}`,
			second + `"count":1,"count_T":0,"sum_T":null,"mean_T":null,"min_T":null,"max_T":null,"last_T":null}`,
		}},
		{client.View{Window: client.Duration(4 * time.Second), Aggregates: []string{"stddev(position)"}, Where: "position < 3", Having: "stddev_position > 0"}, []string{first + `"count":3,"stddev_position":1}`}},
	} {
		if got := through(t, c.view, lines...); !slices.Equal(got, c.want) {
			t.Errorf("%+v gave\n%q, want\n%q", c.view, got, c.want)
		}
	}
}

func TestBadViewsAreRefused(t *testing.T) {
	for _, v := range []client.View{
		{Where: "T >"}, {Every: client.Duration(-time.Second)}, {Every: client.Duration(time.Microsecond)}, {Fields: []string{""}}, {Aggregates: []string{"count"}},
		{Window: client.Duration(time.Second), Every: client.Duration(time.Second)}, {Window: client.Duration(time.Second), Aggregates: []string{"median(T)"}},
		{Window: client.Duration(time.Second), Aggregates: []string{"mean(T"}}, {Window: client.Duration(time.Second), Having: "mean_T > 1"},
		{Fields: strings.Fields(strings.Repeat("a ", maxFields+1))},
	} {
		if err := Check(v); client.CodeOf(err) != client.CodeUsage {
			t.Errorf("%+v gave %v", v, err)
		}
	}
}

// host holds the records in batches of its own.
func host(random *rand.Rand, records []client.Record) *streamtest.Source {
	src := streamtest.New("probe", client.FormatJSON)
	for len(records) > 0 {
		n := min(1+random.IntN(12), len(records))
		src.Append(records[:n]...)
		records = records[n:]
	}
	src.Close()
	return src
}

func TestAnyCursorContinuesExactlyOnAnotherHost(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var records []client.Record
		var matching []string
		for i, at := 0, epoch; i < 60; i++ {
			at = at.Add(time.Duration(random.IntN(3)*random.IntN(500)) * time.Millisecond)
			n := random.Float64()
			records = append(records, client.Record{Time: at, Data: fmt.Appendf(nil, `{"i":%d,"n":%v}`, i, n)})
			if n > 0.4 {
				matching = append(matching, string(records[i].Data))
			}
		}
		v := []client.View{
			{Where: "n > 0.4"}, {}, {Fields: []string{"i"}, Every: client.Duration(time.Second)}, {Where: "n > 0.4", Every: client.Duration(700 * time.Millisecond)},
			{Where: "n > 0.4", Window: client.Duration(time.Second), Aggregates: []string{"mean(n)", "stddev(n)", "first(i)"}}, {Window: client.Duration(2 * time.Second), Having: "count > 6"},
		}[seed%6]
		whole := collect(t, New(Options{}), host(random, records), client.SubscribeRequest{From: fromStart, View: v})
		if seed%6 == 0 && !slices.Equal(texts(whole), matching) || len(whole) < 2 {
			t.Fatalf("seed %d: got %q", seed, texts(whole))
		}
		// These share a server while they run, so each also meets the others' computations.
		other, src, done := New(Options{}), host(random, records), make(chan struct{})
		for i, s := range whole {
			go func() {
				defer func() { done <- struct{}{} }()
				for _, cursor := range s.cursors {
					if got := texts(collect(t, other, src, client.SubscribeRequest{Resume: &cursor, View: v})); !slices.Equal(got, texts(whole)[i:]) {
						t.Errorf("seed %d: from %+v came %q, want %q", seed, cursor, got, texts(whole)[i:])
					}
				}
			}()
		}
		for range whole {
			<-done
		}
		if len(other.runs) > 0 || other.kept != 0 {
			t.Fatalf("seed %d: %d runs and %d bytes are left", seed, len(other.runs), other.kept)
		}
	}
}

// subscribe hands over each record only when the test takes it.
func subscribe(t *testing.T, s *Server, src stream.Source, req client.SubscribeRequest) <-chan client.Record {
	records, ended := make(chan client.Record), make(chan error)
	go func() {
		ended <- s.Serve(t.Context(), src, req, func(d client.StreamDelivery) error {
			for r := range d.Batch.Records() {
				select {
				case records <- r:
				case <-t.Context().Done():
				}
			}
			return nil
		})
	}()
	t.Cleanup(func() {
		if err := <-ended; err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	return records
}

// awaitReaders waits until there is one run, with so many readers.
func awaitReaders(t *testing.T, s *Server, want int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		var readers []int
		s.mu.Lock()
		for _, runs := range s.runs {
			for _, u := range runs {
				readers = append(readers, u.readers)
			}
		}
		s.mu.Unlock()
		if slices.Equal(readers, []int{want}) {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("the runs have %v readers, want one with %d", readers, want)
		}
	}
}

func TestEqualRequestsShareOneComputation(t *testing.T) {
	s, src := New(Options{}), streamtest.New("probe", client.FormatLines)
	var subscribers []<-chan client.Record
	for range 8 {
		subscribers = append(subscribers, subscribe(t, s, src, client.SubscribeRequest{View: client.View{Where: "n > 0", Fields: []string{"n"}}}))
	}
	awaitReaders(t, s, len(subscribers))
	for n := 1; n <= 20; n++ {
		src.Lines(`{"n":0}`, fmt.Sprintf(`{"n":%d,"more":1}`, n))
		var made *byte
		for _, records := range subscribers {
			r := <-records
			if string(r.Data) != fmt.Sprintf(`{"n":%d}`, n) || made != nil && made != &r.Data[0] {
				t.Fatalf("got %s, and want the very bytes that the others got", r.Data)
			}
			made = &r.Data[0]
		}
	}
	if src.Reads() != 1 {
		t.Errorf("the stream was read %d times", src.Reads())
	}
}

func TestASlowSubscriberHoldsUpNobodyAndLosesNothing(t *testing.T) {
	s, src := New(Options{}), streamtest.New("camera", client.FormatBytes)
	slow, fast := subscribe(t, s, src, client.SubscribeRequest{}), subscribe(t, s, src, client.SubscribeRequest{})
	awaitReaders(t, s, 2)
	image := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 2<<20) }
	take := func(from <-chan client.Record, i int) {
		if r := <-from; r.Position != int64(i) || !bytes.Equal(r.Data, image(i)) {
			t.Fatalf("got record %d with %d bytes, want %d", r.Position, len(r.Data), i)
		}
	}
	const images = keptBytes>>21 + 6
	for i := range images {
		src.Append(client.Record{Data: image(i)})
		take(fast, i)
	}
	for i := range images {
		take(slow, i)
	}
	if src.Reads() != 2 {
		t.Errorf("the stream was read %d times, want once more for the one that fell behind", src.Reads())
	}
	awaitReaders(t, s, 2)
}

func TestAWindowClosesOnAQuietStreamOnceItsTimeIsSettled(t *testing.T) {
	src := streamtest.New("probe", client.FormatLines)
	windows := subscribe(t, New(Options{}), src, client.SubscribeRequest{From: fromStart, View: client.View{Window: client.Duration(time.Minute)}})
	src.Append(client.Record{Time: epoch})
	src.Settle(epoch.Add(59 * time.Second))
	select {
	case r := <-windows:
		t.Fatalf("the window closed early: %s", r.Data)
	case <-time.After(3 * beatEvery):
	}
	src.Append(client.Record{Time: epoch})
	src.Settle(epoch.Add(time.Minute))
	if r := <-windows; !bytes.HasSuffix(r.Data, []byte(`"count":2}`)) {
		t.Errorf("got %s", r.Data)
	}
}

// unloadable has lost its files.
type unloadable struct{ *streamtest.Source }

func (unloadable) Load(context.Context, client.RecordFile) ([]byte, error) {
	return nil, errors.New("no copy is in reach")
}

func TestALostFileEndsASubscriptionAtItsPositionUnlessItIsNotWanted(t *testing.T) {
	src := unloadable{streamtest.New("camera", client.FormatBytes)}
	src.Append(client.Record{Data: []byte("small")}, client.Record{Data: make([]byte, client.MaxInline+1)})
	var at client.Cursor
	req := client.SubscribeRequest{From: fromStart, NoFollow: true}
	err := New(Options{}).Serve(t.Context(), src, req, func(d client.StreamDelivery) error { at = d.Next; return nil })
	if at.Position != 1 || err == nil || !strings.Contains(err.Error(), "record 1") {
		t.Errorf("it ended at %d with %v", at.Position, err)
	}
	req.View.Where = "size < 100"
	if got := texts(collect(t, New(Options{}), src, req)); !slices.Equal(got, []string{"small"}) {
		t.Errorf("got %q", got)
	}
}

func TestACursorOfAnEarlierStreamIsRefused(t *testing.T) {
	req := client.SubscribeRequest{Resume: &client.Cursor{Stream: "earlier"}}
	if err := New(Options{}).Serve(t.Context(), streamtest.New("probe", client.FormatLines), req, nil); client.CodeOf(err) != client.CodeNotFound {
		t.Errorf("got %v", err)
	}
}

func BenchmarkViews(b *testing.B) {
	const records = 100_000
	src := streamtest.New("probe", client.FormatJSON)
	for range records / 5000 {
		src.Lines(slices.Repeat([]string{`{"at":"2027-01-03T14:00:00Z","station":"north-07","probe":{"T":301.25,"p":1013},"state":"ok","n":12}`}, 5000)...)
	}
	for name, v := range map[string]client.View{
		"plain": {}, "where": {Where: "probe.T > 310"}, "fields": {Fields: []string{"at", "probe.T"}}, "window": {Window: client.Duration(time.Hour), Aggregates: []string{"mean(probe.T)"}},
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				err := New(Options{}).Serve(b.Context(), src, client.SubscribeRequest{From: fromStart, NoFollow: true, View: v}, func(client.StreamDelivery) error { return nil })
				if err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(records*b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

func TestSubscribersShareTheRunsOfOneDetector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		s := New(Options{Prepare: func(context.Context, Command) (quality.Command, func(), error) {
			return func(_ context.Context, item client.Record) ([]byte, error) {
				runs.Add(1)
				time.Sleep(time.Second)
				return item.Data, nil
			}, func() {}, nil
		}})
		src := streamtest.New("probe", client.FormatLines)
		src.Lines("1", "0")
		req := client.SubscribeRequest{From: fromStart, NoFollow: true, Quality: &client.Quality{Latency: client.Duration(time.Hour), Detector: []string{"cat"}}}
		var subscribers sync.WaitGroup
		for range 4 {
			subscribers.Go(func() {
				if got := texts(collect(t, s, src, req)); !slices.Equal(got, []string{"1"}) {
					t.Errorf("got %q", got)
				}
			})
		}
		if subscribers.Wait(); runs.Load() != 2 {
			t.Errorf("the detector ran %d times on 2 records", runs.Load())
		}
	})
}
