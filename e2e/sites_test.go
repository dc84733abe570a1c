//go:build linux

package e2e

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/netlab"
)

const (
	siteLink = 4 * netlab.MB
	// siteData keeps three links busy for a few seconds.
	siteData = 40 << 20
)

var buildGarbler = sync.OnceValue(func() error {
	return exec.Command("go", "build", "-buildvcs=false", "-o", scratch, "../internal/netlab/garbler").Run()
})

// wan is real hosts on shaped links, with a file at site a.
type wan struct {
	*netlab.Cluster
	t     *testing.T
	blobs netlab.Blobs
	// start is the traffic before the copy.
	start netlab.Traffic
}

// relayed joins a, b, r, s and the control host, each to each.
func relayed() netlab.Layout {
	layout := netlab.Layout{Rest: siteLink}
	for _, name := range []string{"a", "b", "r", "s"} {
		layout.Sites = append(layout.Sites, netlab.Site{Name: name, Nodes: 1, Stores: 1})
	}
	return layout
}

// newWAN puts the file "data" on a1, and then adds the stores of the other sites named.
func newWAN(t *testing.T, layout netlab.Layout, size int, rules []netlab.Settings, sites ...string) *wan {
	netlab.Require(t)
	t.Parallel()
	w := &wan{t: t}
	w.must(buildGarbler())
	// A socket's path is short, and a test's name is not.
	dir, err := os.MkdirTemp(scratch, "wan")
	w.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w.Cluster, err = netlab.Start(t.Context(), scratch, dir, layout, nil, "a1")
	w.must(err)
	t.Cleanup(func() {
		if w.Close(); t.Failed() {
			t.Log(w.Logs())
		}
	})
	w.blobs = w.put("data", size)
	if rules != nil {
		w.Settings["rules"] = append(rules, netlab.Settings{"name": "rest", "copies": 1})
	}
	w.must(w.Shape())
	w.must(w.Configure(t.Context(), sites...))
	w.must(w.Measure(t.Context()))
	w.start, err = w.Traffic()
	w.must(err)
	return w
}

func (w *wan) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *wan) put(path string, size int, flags ...string) netlab.Blobs {
	w.t.Helper()
	var seed [32]byte
	copy(seed[:], path)
	data, file := make([]byte, size), filepath.Join(w.Dir, "upload")
	_, _ = rand.NewChaCha8(seed).Read(data)
	w.must(os.WriteFile(file, data, 0o600))
	blobs, err := w.Put(w.t.Context(), file, path, flags...)
	w.must(err)
	return blobs
}

func (w *wan) traffic() netlab.Traffic {
	w.t.Helper()
	now, err := w.Traffic()
	w.must(err)
	return now.Since(w.start)
}

// replicate starts the copy to b, and returns a function that waits for it.
func (w *wan) replicate() (wait func() error) {
	ended := make(chan error, 1)
	go func() { ended <- w.Run(w.t.Context(), nil, "replicate", "data", "--to", "b", "--tradeoff", "1") }()
	return sync.OnceValue(func() error { return <-ended })
}

// midway returns once some of the data has reached one of the hosts, and names it.
func (w *wan) midway(hosts ...string) (busy string) {
	w.t.Helper()
	before := map[string]int64{}
	w.must(netlab.Await(w.t.Context(), "data flows", func() (bool, error) {
		for _, busy = range hosts {
			now, err := w.Received(busy)
			if _, seen := before[busy]; !seen {
				before[busy] = now
			}
			if err != nil || now-before[busy] > 1<<20 {
				return true, err
			}
		}
		return false, nil
	}))
	if w.Check(w.blobs, w.StoresOf("b")...) == nil {
		w.t.Fatal("the copy was over before the fault")
	}
	return busy
}

func (w *wan) awaitCopy(blobs netlab.Blobs, stores ...string) {
	w.t.Helper()
	w.must(netlab.Await(w.t.Context(), "the copy is complete", func() (bool, error) {
		held := w.Held(stores...)
		for hash := range blobs {
			if held[hash] == 0 {
				return false, nil
			}
		}
		return true, w.Check(blobs, stores...)
	}))
}

func TestBetweenSitesUseEveryPathAndSpareTheControlHost(t *testing.T) {
	w := newWAN(t, relayed(), siteData, nil, "b")
	w.must(w.replicate()())
	traffic := w.traffic()
	w.must(w.Check(w.blobs, "b1"))
	if min(traffic["a"]["b"], traffic["r"]["b"], traffic["s"]["b"]) < siteData/8 || traffic.Into(netlab.Control) > siteData/20 || traffic.Into("b") > siteData*115/100 {
		t.Errorf("%d bytes went as %v", siteData, traffic)
	}
}

func TestBetweenSitesCopyThroughFaults(t *testing.T) {
	for name, fault := range map[string]func(*wan){
		"a relay is killed":         func(w *wan) { w.Kill("r1") },
		"a relay's site is cut off": func(w *wan) { w.must(w.Partition("r")) },
		"bytes are corrupted": func(w *wan) {
			w.must(w.Garble("r1"))
			w.must(netlab.Await(w.t.Context(), "a bit is flipped", func() (bool, error) {
				said, err := os.ReadFile(w.LogFile("r1-garbler"))
				return len(said) > 0, err
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			layout := relayed()
			layout.Sites[2].Garbled = true
			w := newWAN(t, layout, siteData, nil, "b")
			wait := w.replicate()
			w.midway("r1")
			fault(w)
			w.must(wait())
			w.must(w.Check(w.blobs, "b1"))
			if traffic := w.traffic(); traffic.Into(netlab.Control) > siteData/10 {
				t.Errorf("the control host had to step in: %v", traffic)
			}
		})
	}
}

func TestBetweenSitesCopyEndsOnceAPartitionIsMended(t *testing.T) {
	w := newWAN(t, relayed(), siteData, nil, "b")
	wait := w.replicate()
	w.midway("b1")
	w.must(w.Partition("b"))
	time.Sleep(6 * time.Second) // longer than any hop waits, and than the control host does for a heartbeat
	w.must(w.Shape())
	// The command may give up meanwhile, but what it asked for stands.
	_ = wait()
	w.awaitCopy(w.blobs, "b1")
}

func TestBetweenSitesKeepRestrictedDataOffOtherRelays(t *testing.T) {
	const size = siteData / 2
	w := newWAN(t, relayed(), size, []netlab.Settings{{"name": "private", "match": []string{"data"}, "copies": 1, "stores": []string{"a1", "b1", "s1"}}}, "b", "r", "s")
	w.must(w.replicate()())
	traffic := w.traffic() // Idle links are soon probed again.
	w.must(w.Check(w.blobs, "b1"))
	// Less than one frame of a piece: only heartbeats and their acknowledgements.
	if traffic["a"]["r"]+traffic["s"]["r"] > 32<<10 || traffic.Into(netlab.Control) > size/20 || traffic["s"]["b"] < size/8 {
		t.Errorf("the data went as %v", traffic)
	}
}

func TestBetweenSitesMoveADeadNodesWork(t *testing.T) {
	layout := relayed()
	layout.Sites[1].Nodes, layout.Sites[1].Stores = 2, 2
	w := newWAN(t, layout, siteData, nil, "b")
	wait := w.replicate()
	w.Kill(w.midway("b1", "b2"))
	// Nothing but the missing heartbeat can end its jobs before a store's stall time-out of a minute.
	killed := time.Now()
	w.must(wait())
	w.must(w.Check(w.blobs, "b1", "b2"))
	if took := time.Since(killed); took > 50*time.Second {
		t.Errorf("the work moved only after %s", took)
	}
}

func TestBetweenSitesLetAnUrgentCopyPreempt(t *testing.T) {
	const size = 32 << 20
	layout := relayed()
	layout.Sites = layout.Sites[:2]
	w := newWAN(t, layout, size, []netlab.Settings{{"name": "urgent", "match": []string{"urgent"}, "copies": 2, "value": 100}}, "b")
	wait := w.replicate()
	w.midway("b1")
	urgent := w.put("urgent", 64<<10, "--first-copy")
	w.awaitCopy(urgent, "a1")
	w.awaitCopy(urgent, "b1")
	if w.Check(w.blobs, "b1") == nil {
		t.Error("the urgent copy waited for the others")
	}
	w.must(wait())
	w.must(w.Check(w.blobs, "b1"))
	if sent := netlab.Rate(w.traffic().Into("b")).Payload(); sent > 1.05*size {
		t.Errorf("%d bytes were sent as %.0f", size, sent)
	}
}
