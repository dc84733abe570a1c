package keeper_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
)

// model is what a stream should hold, and what each publisher has sent.
type model struct {
	*rig
	*rand.Rand
	format  client.StreamFormat
	records []client.Record
	sent    map[string][]client.Record
	marks   map[string]string
}

func (m *model) record() client.Record {
	r := client.Record{Data: fmt.Appendf(nil, `{"n":%d,"pad":"%s"}`, m.Int(), strings.Repeat("x", m.IntN(200))), Landmark: m.IntN(8) == 0, Reduced: m.IntN(20) == 0}
	switch m.IntN(30) {
	case 0:
		r.Data = nil
	case 1:
		r.Data = []byte("two\nlines")
	case 2:
		r.Name = "caf\xe9"
	case 3:
		r.Data = fmt.Appendf(nil, `{"longer than a file":"%s"}`, strings.Repeat("y", 3000))
	}
	return r
}

func (m *model) malformed(r client.Record) bool {
	return m.format != client.FormatBytes && bytes.Contains(r.Data, []byte("\n")) || m.format == client.FormatJSON && len(r.Data) == 0
}

// send repeats some of what a publisher has sent, and goes on.
func (m *model) send() {
	name := fmt.Sprint("p", m.IntN(3))
	held := len(m.sent[name])
	if ack := m.publish(name); ack.Sequence != int64(held) || ack.Checkpoint != m.marks[name] {
		m.Fatalf("%s resumes at %+v, want %d and %q", name, ack, held, m.marks[name])
	}
	var refused []int64
	for range m.IntN(60) {
		r := m.record()
		if m.malformed(r) {
			refused = append(refused, int64(len(m.sent[name])))
		} else {
			m.records = append(m.records, r)
		}
		m.sent[name] = append(m.sent[name], r)
	}
	var parcels []client.Parcel
	for at, all := max(held-m.IntN(20), 0), m.sent[name]; at < len(all); {
		next := min(at+m.IntN(25), len(all))
		p := parcel(int64(at), all[at:next]...)
		if at = next; next >= held && m.IntN(2) == 0 {
			p.Checkpoint = fmt.Sprint("\xff", m.Int())
			m.marks[name] = p.Checkpoint
		}
		parcels = append(parcels, p)
	}
	ack := m.publish(name, parcels...)
	if !slices.EqualFunc(ack.Refused, refused, func(r client.RefusedRecord, n int64) bool { return r.Sequence == n }) || ack.Sequence != int64(len(m.sent[name])) {
		m.Fatalf("got %+v, want %d records with %v refused", ack, len(m.sent[name]), refused)
	}
}

// compare reads from a random position, and from the time of a random record. Times must never change.
func (m *model) compare(position int) {
	got, err := m.read(from(int64(position)))
	m.must(err)
	if len(got) != len(m.records)-position {
		m.Fatalf("got %d records from %d, want %d", len(got), position, len(m.records)-position)
	}
	for i, r := range got {
		want := &m.records[position+i]
		if want.Position = int64(position + i); want.Time.IsZero() {
			want.Time = r.Time
		}
		if fmt.Sprint(r) != fmt.Sprint(*want) || i > 0 && r.Time.Before(got[i-1].Time) {
			m.Fatalf("got %+v, want %+v", r, *want)
		}
	}
	if position == 0 && len(got) > 0 {
		at := got[m.IntN(len(got))].Time.Add(-1 + 1<<m.IntN(2))
		later, err := m.read(client.SubscribeRequest{From: client.Start{Kind: client.FromTime, Time: at}})
		m.must(err)
		if want := slices.DeleteFunc(got, func(r client.Record) bool { return r.Time.Before(at) }); len(later) != len(want) {
			m.Fatalf("got %d records from %v, want %d", len(later), at, len(want))
		}
	}
}

func TestReadersSeeOneSequenceWhileSeveralPublishAndTheLogIsTrimmed(t *testing.T) {
	const publishers, each = 3, 600
	r := newRig(t, "")
	r.change(client.StreamRequest{Action: client.StreamSet, Sealing: &client.Sealing{Size: 4000}})
	var writers, readers errgroup.Group
	for p := range publishers {
		writers.Go(func() error {
			f := feed{parcels: make(chan client.Parcel, 1)}
			f.acked = func(ack client.Ack) {
				if ack.Sequence == each {
					close(f.parcels)
				} else {
					f.parcels <- lines(ack.Sequence, slices.Repeat([]string{fmt.Sprint(p, ack.Sequence)}, 10)...)
				}
			}
			return r.Publish(r.ctx, client.PublishRequest{Name: probe, Publisher: fmt.Sprint(p)}, f)
		})
	}
	seen := make([][]string, 4)
	for i := range seen {
		readers.Go(func() error {
			return r.Subscribe(r.ctx, client.SubscribeRequest{Name: probe, From: client.Start{Kind: client.FromStart}}, func(d client.StreamDelivery) error {
				for record := range d.Batch.Records() {
					seen[i] = append(seen[i], string(record.Data))
				}
				time.Sleep(time.Duration(i) * time.Millisecond)
				return nil
			})
		})
	}
	r.must(writers.Wait())
	r.change(client.StreamRequest{Action: client.StreamClose})
	r.must(readers.Wait())
	r.restart()
	for _, texts := range seen {
		if r.holds(0, texts...); len(texts) != publishers*each {
			t.Fatalf("a reader got %d records", len(texts))
		}
	}
}

func TestAnyHistoryOfRetriesSealsRestartsAndRecoveriesKeepsEachRecordOnce(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			m := &model{rig: newRig(t, ""), Rand: rand.New(rand.NewPCG(seed, 1)), sent: map[string][]client.Record{}, marks: map[string]string{}}
			m.format = []client.StreamFormat{client.FormatLines, client.FormatJSON, client.FormatBytes}[seed%3]
			m.change(client.StreamRequest{Action: client.StreamSet, Format: m.format, Sealing: &client.Sealing{Size: 2500, AtLandmarks: seed%2 == 0}})
			for range 30 {
				switch m.IntN(14) {
				case 0:
					m.seal()
				case 1:
					m.restart()
				case 2:
					m.lose("state/catalog.db*")
					m.recover()
				case 3:
					m.seal()
					m.lose("state")
					m.recover()
				case 4, 5:
					m.compare(m.IntN(2) * m.IntN(len(m.records)+1))
				default:
					m.send()
				}
			}
			m.restart()
			m.compare(0)
			var want []byte
			var size int64
			for _, r := range m.records {
				if want, size = append(want, r.Data...), size+int64(len(r.Data)); m.format != client.FormatBytes {
					want = append(want, '\n')
				}
			}
			if s := m.seal(); s.Records != int64(len(m.records)) || s.Bytes != size || s.UnsealedRecords != 0 {
				t.Fatalf("got %+v, want %d records of %d bytes, all sealed", s, len(m.records), size)
			}
			if !bytes.Equal(bytes.Join(m.files(probe), nil), want) {
				t.Fatal("the files, joined, are not the stream")
			}
		})
	}
}
