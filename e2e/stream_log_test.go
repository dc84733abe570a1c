package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

// countingFeed sends numbered lines from where the stream says that it stands, up to a limit.
type countingFeed struct {
	next, limit int64
	width       int
	began       bool
	// acked is the most that has been acknowledged, and lost says that a later call began before that.
	acked   atomic.Int64
	lost    atomic.Bool
	waiting atomic.Value
}

func (f *countingFeed) line(n int64) []byte { return fmt.Appendf(nil, "%0*d", f.width, n) }

func (f *countingFeed) Next(ctx context.Context) (client.Parcel, error) {
	if f.next >= f.limit {
		<-ctx.Done()
		return client.Parcel{}, ctx.Err()
	}
	// It repeats a record, as a publisher that missed an acknowledgement would.
	p := client.Parcel{Sequence: max(f.next-1, 0)}
	f.next = min(f.next+20, f.limit)
	for n := p.Sequence; n < f.next; n++ {
		p.Batch.Append(client.Record{Data: f.line(n)})
	}
	time.Sleep(time.Millisecond)
	return p, nil
}

func (f *countingFeed) Acknowledged(ack client.Ack) error {
	if !f.began {
		f.began, f.next = true, ack.Sequence
	}
	if ack.Sequence < f.acked.Swap(ack.Sequence) {
		f.lost.Store(true)
	}
	f.waiting.Store(ack.Waiting)
	return nil
}

// feedStream publishes until gemsd or stop ends the call, and stop returns what that ended with.
func (l *lab) feedStream(name client.Path, f *countingFeed) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	remote, err := client.Dial(ctx, l.path("gems.state/gemsd.sock"))
	l.must(err)
	ended := make(chan error, 1)
	f.began = false
	go func() { ended <- remote.Publish(ctx, client.PublishRequest{Name: name, Publisher: "counter"}, f) }()
	return func() error {
		cancel()
		defer remote.Close() //nolint:errcheck // gemsd may be gone
		return <-ended
	}
}

// streamCounts checks that a subscriber, and `get` with `cat`, give each line once and in order.
func (l *lab) streamCounts(name string, f *countingFeed) {
	l.Helper()
	records := ask[client.Stream](l, 0, "stream close "+name).Records
	l.expect(!f.lost.Load() && records >= f.acked.Load(), "every acknowledged record", records, f.acked.Load())
	var want, joined []byte
	for n := range records {
		want = append(append(want, f.line(n)...), '\n')
	}
	l.expect(l.run(0, "stream subscribe --from start "+name).stdout.String() == string(want), "the subscriber to get the lines in order")
	l.run(0, "get "+name+" got")
	files, _ := filepath.Glob(l.path("got/*.txt"))
	for _, file := range files {
		joined = append(joined, l.read("got/"+filepath.Base(file))...)
	}
	l.expect(bytes.Equal(joined, want), "the files to be the stream", len(joined), len(want))
}

func TestKillingGemsdLosesNoAcknowledgedRecordAndChangesNoOrder(t *testing.T) {
	l := newLab(t, "streams: {seal_size: 20kB}\n", "a", "b")
	f := &countingFeed{limit: 1 << 40, width: 99}
	for round := range int64(5) {
		daemon := l.serve()
		goal, stop := f.acked.Load()+500+round*300, l.feedStream("raw/count", f)
		l.eventually("more is acknowledged", func() bool { return f.acked.Load() > goal })
		daemon.signal(syscall.SIGKILL).exits(anyExit)
		_ = stop() // it was cut off
		if round == 2 {
			l.remove("gems.state/catalog.db", "gems.state/catalog.db-wal", "gems.state/catalog.db-shm")
			l.run(anyExit, "recover")
		}
	}
	l.serve()
	l.eventually("the copies that the kills interrupted are made", func() bool { return l.run(anyExit, "stream seal raw/count").code() == 0 })
	l.streamCounts("raw/count", f)
	s := ask[[]client.Stream](l, 0, "stream ls raw")[0]
	l.expect(len(s.Earlier) == 0 && s.Trouble == "", "no loss", s)
}

func TestAFullDiskHoldsPublishersBackAndSparesTheCatalog(t *testing.T) {
	l := emptyLab(t)
	l.mount("gems.state", "48m")
	l.configure("", "a", "b")
	l.run(0, "init")
	l.serve()
	l.run(0, "stream create raw/count")
	l.write("gems.state/ballast", make([]byte, 32<<20))
	f := &countingFeed{limit: 6000, width: 9999}
	stop := l.feedStream("raw/count", f)
	l.eventually("the publisher is told to wait", func() bool { return strings.Contains(fmt.Sprint(f.waiting.Load()), "make room") })
	l.stock(kB, "f")
	l.run(0, "status").says(`Stream "raw/count"`, "streams.keep_free")
	l.remove("gems.state/ballast")
	l.eventually("more than the disk holds has passed through", func() bool { return f.acked.Load() == f.limit })
	_ = stop() // it was cancelled
	l.streamCounts("raw/count", f)
}

func TestALiveLogThatRanOutOfSpaceRecoversByItself(t *testing.T) {
	l := newLab(t, "streams: {keep_free: 1kB}\n", "a", "b")
	l.mount("gems.state/streams", "64m")
	daemon := l.serve()
	l.run(0, "stream create raw/count")
	// With no inodes left the disk seems to have room, and JetStream meets the error itself.
	var clutter []string
	l.must(syscall.Mount("", l.path("gems.state/streams"), "", syscall.MS_REMOUNT, "nr_inodes=64"))
	for n := 0; os.WriteFile(l.path("gems.state/streams/clutter"+strconv.Itoa(n)), nil, 0o600) == nil; n++ {
		clutter = append(clutter, "gems.state/streams/clutter"+strconv.Itoa(n))
	}
	f := &countingFeed{limit: 2000, width: 9999}
	stop := l.feedStream("raw/count", f)
	l.eventually("the publisher is told to wait", func() bool { return strings.Contains(fmt.Sprint(f.waiting.Load()), "takes no records") })
	daemon.logs("no space")
	l.remove(clutter...)
	l.eventually("all is acknowledged", func() bool { return f.acked.Load() == f.limit })
	_ = stop() // it was cancelled
	l.streamCounts("raw/count", f)
}

func TestStreamsAreListedSetAndRemovedFromTheCommandLine(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.run(2, "stream create raw/afm").says("need gemsd")
	daemon := l.serve()
	l.expect(!l.exists("gems.state/streams"), "no JetStream before there is a stream")
	l.run(0, "stream create raw/afm --meta instrument=afm --seal-size 1MB")
	l.run(0, "stream create raw/other --format json")
	s := ask[client.Stream](l, 0, "stream set raw/afm --seal-after 1h")
	l.expect(s.Sealing == client.Sealing{Size: 1e6, Seconds: 3600}, "set to keep the other settings", s)
	f := &countingFeed{limit: 3, width: 1}
	stop := l.feedStream("raw/afm", f)
	l.eventually("all is acknowledged", func() bool { return f.acked.Load() == f.limit })
	_ = stop() // it was cancelled
	daemon.signal(syscall.SIGTERM).exits(0)

	l.run(0, "status").says("2 streams, with 3 records", "not yet sealed")
	l.run(0, "stream ls", `instrument == "afm"`).says("raw/afm").omits("raw/other")
	l.run(1, "stream ls raw/af").says("no stream")
	l.run(2, "stream ls", `instrument ==`)
	l.run(2, "rm -r raw").says("gemsctl stream rm")

	l.serve()
	l.run(0, "stream rm raw/afm --dry-run").says("Would remove")
	l.run(0, "stream rm raw/afm")
	l.run(0, "stream ls").says("raw/other").omits("raw/afm")
	l.run(0, "match", `instrument == "afm"`).says("raw/afm/0000000000000000.txt")
	l.run(0, "mv raw/afm old")
}

func TestALostLiveLogCallsAPersonAndOthersSeeOnlyTheirStreams(t *testing.T) {
	l, pager := pagedLab(t, "1d", listenOnLoopback, "a", "b")
	s := l.serveRemotely()
	for name, records := range map[client.Path]int64{"ann/probe": 2, "bob/probe": 5} {
		f := &countingFeed{limit: records, width: 1}
		stop := l.feedStream(name, f)
		l.eventually("all is acknowledged", func() bool { return f.acked.Load() == f.limit })
		_ = stop() // it was cancelled
	}
	s.visitor("ann", "--rights read --path ann").run(0, "status").says("1 stream, with 2 records")
	s.daemon.signal(syscall.SIGTERM).exits(0)
	l.remove("gems.state/streams")
	l.serve()
	pager.hears("raised streams")
	l.eventually("status tells of the loss", func() bool { return strings.Contains(l.run(0, "status").text(), "from position 0 on were lost") })
}
