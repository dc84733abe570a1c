package mirror

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/store/storetest"
	"github.com/gems-archive/gems/internal/stream/streamtest"
)

const roomy = 64 << 20

func TestEightReadersCostOneCrossing(t *testing.T) {
	g := newRig(t, "far")
	g.start("far", t.TempDir(), roomy)
	large := storetest.Data(client.MaxInline+1, 1)
	g.publish("a", 2000)
	g.src.Append(client.Record{Data: large})
	var readers sync.WaitGroup
	for range 8 {
		readers.Go(func() {
			g.read(service{}, "far", "a", 0, 3001, func(r client.Record) {
				if r.File != nil && !bytes.Equal(r.Data, large) {
					t.Error("the large record differs")
				}
			})
		})
	}
	g.publish("a", 1000)
	readers.Wait()
	g.read(service{}, "far", "a", 1234, 3001, nil)
	// A pull that a busy machine stalls begins again, and costs a little more.
	if sent, loaded := g.sent.Load(), g.loaded.Load(); sent < 3001 || sent >= 4*3001 || loaded < 1 || loaded >= 4 {
		t.Errorf("gemsd sent %d records of 3001, and the file %d times", sent, loaded)
	}
}

func TestReadersAnywhereStayWithinTheSpace(t *testing.T) {
	const space, records = 256 << 10, 10_000
	g, dir := newRig(t, "far"), t.TempDir()
	n := g.start("far", dir, space)
	g.publish("a", records)
	random := rand.New(rand.NewPCG(1, 2))
	var readers sync.WaitGroup
	for range 6 {
		from := random.Int64N(records)
		readers.Go(func() {
			g.read(service{}, "far", "a", from, records, func(client.Record) {
				// A batch counts twice while it is written.
				if used := n.Used(); used > space+space/16 {
					t.Errorf("%d bytes are used", used)
				}
			})
		})
	}
	readers.Wait()
	n.stop()
	if found, _ := onDisk(dir, segmentSuffix); found != n.Used() || found == 0 || found > space {
		t.Errorf("%d bytes are on disk, and %d counted", found, n.Used())
	}
	g.start("far", dir, space-1)
	if found, _ := onDisk(dir, segmentSuffix); found > 0 {
		t.Errorf("%d bytes that no mirror needs have survived a restart", found)
	}
}

func TestADamagedCopyIsPulledAgain(t *testing.T) {
	g, dir := newRig(t, "far"), t.TempDir()
	g.mirrors = []string{"far"}
	g.publish("a", 100)
	g.start("far", dir, roomy)
	g.awaitMirror()
	_, paths := onDisk(dir, segmentSuffix)
	data, err := os.ReadFile(paths[0])
	storetest.Must(t, err)
	data[len(data)/2] ^= 1
	storetest.Must(t, os.WriteFile(paths[0], data, 0o600))
	g.read(service{}, "far", "a", 0, 100, nil)
}

func TestAMirrorServesThroughItsRestartWhileGemsdIsDown(t *testing.T) {
	g, dir := newRig(t, "far"), t.TempDir()
	g.mirrors = []string{"far"}
	g.publish("a", 500)
	g.src.Append(client.Record{Data: storetest.Data(client.MaxInline+1, 1)})
	n := g.start("far", dir, roomy)
	g.awaitMirror()
	g.eventually("the file is mirrored", func() bool { size, _ := onDisk(dir, ""); return size > client.MaxInline })
	found, err := g.hostsFor(client.StreamHostsRequest{Site: "far"})
	storetest.Must(t, err)
	g.down.Store(true)
	n.stop()
	_, paths := onDisk(dir, segmentSuffix)
	torn, err := os.OpenFile(paths[len(paths)-1], os.O_WRONLY|os.O_APPEND, 0)
	storetest.Must(t, err)
	_, err = torn.Write(frameOf(client.Batch{First: 501, Count: 1, Packed: []byte{0, 1, 'x'}})[:frameHeader+1])
	storetest.Must(t, err)
	storetest.Must(t, torn.Close())

	g.start("far", dir, roomy)
	if got, err := g.visit(found.Hosts[0], 0, nil); got != 501 || err.Message != errCutOff.Error() {
		t.Fatalf("got %d records, and then: %v", got, err)
	}
	g.publish("a", 10)
	g.down.Store(false)
	g.read(service{}, "far", "a", 495, 511, nil)
}

func TestAMirrorKeepsWhatIsUnsealedAndSaysWhenItIsFull(t *testing.T) {
	g, dir := newRig(t, "far"), t.TempDir()
	g.mirrors = []string{"far"}
	g.publish("a", 3000)
	n := g.start("far", dir, 128<<10)
	g.eventually("it is full", func() bool { return strings.Contains(g.mirroring().Trouble, "stream_space") })
	full := n.Used()
	if n.trim(time.Now().Add(2 * keepWanted)); n.Used() != full || g.mirroring().Behind == 0 {
		t.Fatalf("it went from %d to %d bytes, and is %+v", full, n.Used(), g.mirroring())
	}
	g.change(func() { g.sealed = 2500 })
	g.eventually("it has caught up", func() bool { state := g.mirroring(); return state.Behind == 0 && state.Trouble == "" })
	g.change(func() { g.sealed = 3000 })
	g.eventually("it has trimmed", func() bool {
		n.trim(time.Now().Add(2 * keepSealed))
		size, _ := onDisk(dir, segmentSuffix)
		return size == 0 && n.Used() == 0
	})
	g.publish("a", 10)
	g.awaitMirror()
}

func TestRecordsThatGemsdHasLostAreSetAside(t *testing.T) {
	for what, republished := range map[string]int64{"shorter": 10, "as long again": 100} {
		t.Run(what, func(t *testing.T) {
			g, dir := newRig(t, "far"), t.TempDir()
			g.mirrors = []string{"far"}
			g.publish("old", 100)
			g.change(func() { g.sealed = 35 })
			g.start("far", dir, roomy)
			g.awaitMirror()
			g.read(service{}, "far", "old", 35, 100, nil)

			g.down.Store(true)
			g.change(func() { g.src = streamtest.New(name, client.FormatLines) })
			g.publish("new", 35+republished)
			g.origin.Store(NewOrigin(g))
			g.down.Store(false)
			g.read(service{}, "far", "new", 35, 35+republished, nil)
			g.eventually("gemsd knows", func() bool { return strings.Contains(g.mirroring().Trouble, "set aside 65 records") })

			list, err := ListSetAside(dir)
			storetest.Must(t, err)
			next := int64(40)
			storetest.Must(t, list[0].Read(dir, next, func(r client.Record) error {
				if string(r.Data) != line("old", next) {
					t.Errorf("record %d is %q", next, r.Data)
				}
				next++
				return nil
			}))
			if next != 100 {
				t.Errorf("they end at %d", next)
			}
		})
	}
}

func TestANewRuleClearsANode(t *testing.T) {
	g, dir := newRig(t, "far"), t.TempDir()
	g.mirrors = []string{"far"}
	g.publish("a", 100)
	g.start("far", dir, roomy)
	g.awaitMirror()
	g.change(func() {
		g.cfg = &config.Config{Site: "gemsd", Stores: append(g.cfg.Stores, config.Store{Name: "vault", Site: "far", KeyFile: "key"})}
	})
	g.eventually("the copy has gone", func() bool { size, _ := onDisk(dir, segmentSuffix); return size == 0 })
	if trouble := g.mirroring().Trouble; !strings.Contains(trouble, "unencrypted") {
		t.Errorf("the trouble is %q", trouble)
	}
	g.read(service{direct: true}, "far", "a", 0, 100, nil)
	if size, _ := onDisk(dir, segmentSuffix); size > 0 {
		t.Error("it has pulled the stream again")
	}
}

func TestFilesAreFetchedALittleAhead(t *testing.T) {
	g := newRig(t, "far")
	for i := range byte(8) {
		g.src.Append(client.Record{Data: storetest.Data(client.MaxInline+1, i)})
	}
	r, err := g.start("far", t.TempDir(), roomy).replicaOf(facts{Name: name, ID: name})
	storetest.Must(t, err)
	g.origin.Load().lease("far", name, time.Now().Add(time.Hour))
	r.locked(func() { r.sessions, r.whole = 1, 1 })
	var files []client.RecordFile
	g.eventually("the records are there", func() bool {
		return errors.Is(r.Read(t.Context(), int64(len(files)), func(b client.Batch) error {
			for record := range b.Records() {
				files = append(files, *record.File)
			}
			if len(files) == 8 {
				return errCounted
			}
			return nil
		}), errCounted)
	})
	_, err = r.Load(t.Context(), files[0])
	storetest.Must(t, err)
	g.eventually("the next are there", func() (there bool) {
		r.locked(func() { there = len(r.files) == 1+filesAhead && r.files[files[filesAhead].SHA256] != nil })
		return there
	})
}
