package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/streamtest"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// rig is a stream in memory that sources are run into, one after another.
type rig struct {
	tester
	sink    *streamtest.Sink
	framing Framing

	mu       sync.Mutex
	refusals []Refusal
	notices  string
}

func newRig(t tester, framing Framing) *rig {
	if framing.MaxRecord == 0 {
		framing.MaxRecord = client.MaxLoaded
	}
	return &rig{tester: t, sink: &streamtest.Sink{Format: framing.Format}, framing: framing}
}

var (
	asLines = Framing{Format: client.FormatLines}
	asJSON  = Framing{Format: client.FormatJSON}
	asBytes = Framing{Format: client.FormatBytes}
)

func (r *rig) try(ctx context.Context, src Source) error {
	sending := context.WithoutCancel(ctx)
	p, err := client.NewPublisher(sending, r.sink, client.PublishRequest{Name: "probe", Publisher: "test"}, client.PublisherOptions{})
	if err != nil {
		return err
	}
	out := &Output{Publisher: p, Framing: r.framing, Archive: r.sink, Sending: sending}
	out.Refuse = func(refusal Refusal) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refusals = append(r.refusals, refusal)
	}
	out.Notice = func(format string, args ...any) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notices += fmt.Sprintf(format+"\n", args...)
	}
	return errors.Join(src.Run(ctx, out), p.Close(sending))
}

func (r *rig) run(src Source) *rig {
	r.Helper()
	r.must(r.try(context.Background(), src))
	return r
}

// follow runs a source until stop is called.
func (r *rig) follow(src Source) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- r.try(ctx, src) }()
	return func() {
		r.Helper()
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			r.Fatalf("ended with %v", err)
		}
	}
}

// killAfter runs a source whose parcels are lost from some point on, and reports whether any were.
func (r *rig) killAfter(parcels int, src Source) bool {
	r.sink.Before = func(client.Parcel) error {
		if parcels--; parcels < 0 {
			return client.Errorf(client.CodeDenied, "killed")
		}
		return nil
	}
	defer func() { r.sink.Before = nil }()
	return r.try(context.Background(), src) != nil
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// texts marks each landmark with a final bar.
func (r *rig) texts() (texts []string) {
	for _, record := range r.sink.Records() {
		text := string(record.Data)
		if record.Landmark {
			text += "|"
		}
		texts = append(texts, text)
	}
	return texts
}

func (r *rig) has(want ...string) *rig {
	r.Helper()
	if got := r.texts(); !slices.Equal(got, want) {
		r.Fatalf("the stream has %d: %.300s\nwant %d: %.300s\nrefused %+v\n%s", len(got), fmt.Sprintf("%q", got), len(want), fmt.Sprintf("%q", want), r.refusals, r.notices)
	}
	return r
}

func (r *rig) eventually(holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}

func (r *rig) gets(want ...string) {
	r.Helper()
	r.eventually(func() bool { return len(r.texts()) >= len(want) })
	r.has(want...)
}

func (r *rig) said() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return fmt.Sprint(r.notices, r.refusals)
}

func (r *rig) says(phrase string) {
	r.Helper()
	if r.eventually(func() bool { return strings.Contains(r.said(), phrase) }); !strings.Contains(r.said(), phrase) {
		r.Fatalf("%q is not in %q", phrase, r.said())
	}
}

func (r *rig) write(path, text string) {
	r.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	r.must(err)
	_, err = f.WriteString(text)
	r.must(errors.Join(err, f.Close()))
}

func numbered(count int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf("line %040d", i))
	}
	return lines
}
