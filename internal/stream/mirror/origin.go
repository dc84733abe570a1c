package mirror

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/stream"
)

// listFresh is how long a list of the streams serves, since every node asks each second.
const listFresh = 500 * time.Millisecond

// Control is what an Origin needs of gemsd.
type Control interface {
	Config() *config.Config
	// Peers has the control host too.
	Peers() []mesh.Peer
	Alive(host mesh.Name) bool
	Sign(message mesh.Signable) (mesh.Signed, error)
	Streams(ctx context.Context) ([]client.Stream, error)
	// Source fails with client.CodeNotFound only if there is certainly no such stream.
	Source(ctx context.Context, name client.Path) (stream.Source, error)
}

// Origin is gemsd's side. It keeps nothing on disk.
type Origin struct {
	control Control
	boot    string

	mu      sync.Mutex
	reports map[mesh.Name]report
	// leases say until when a node may pull a stream that it does not mirror: while a ticket for it lasts.
	leases map[mesh.Name]map[string]time.Time

	listing  sync.Mutex
	listed   time.Time
	mirrored []client.Stream
}

// NewOrigin returns an Origin whose Handler must be mounted at Prefix.
func NewOrigin(control Control) *Origin {
	return &Origin{control: control, boot: rand.Text(), reports: map[mesh.Name]report{}, leases: map[mesh.Name]map[string]time.Time{}}
}

func (o *Origin) factsOf(s client.Stream) facts {
	return facts{Name: s.Name, ID: s.ID, Format: s.Format, Boot: o.boot, Records: s.Records, Sealed: s.Records - s.UnsealedRecords, Closed: s.Closed}
}

func (o *Origin) peer(name mesh.Name) (mesh.Peer, bool) {
	peers := o.control.Peers()
	if i := slices.IndexFunc(peers, func(p mesh.Peer) bool { return p.Name == name }); i >= 0 && name != mesh.Controller {
		return peers[i], true
	}
	return mesh.Peer{}, false
}

func (o *Origin) lease(node mesh.Name, id string, until time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.leases[node] == nil {
		o.leases[node] = map[string]time.Time{}
	}
	if until.After(o.leases[node][id]) {
		o.leases[node][id] = until
	}
}

// mayPull refuses a node that is no mirror of the stream, and that gemsd has sent no reader to.
func (o *Origin) mayPull(node mesh.Peer, s client.Stream) error {
	if why := Barred(o.control.Config(), s.Name, node); why != "" {
		return client.Errorf(client.CodeDenied, "%s", why)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Contains(s.Mirrors, string(node.Name)) && time.Now().After(o.leases[node.Name][s.ID]) {
		return client.Errorf(client.CodeDenied, "gemsd has sent no reader of %s to node %s", s.Name, node.Name)
	}
	return nil
}

// holdingOf also returns the rest of the node's last report, which is empty if there was none.
func (o *Origin) holdingOf(node mesh.Name, id string) (held holding, last report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	last = o.reports[node]
	if i := slices.IndexFunc(last.Holdings, func(h holding) bool { return h.ID == id }); i >= 0 {
		held = last.Holdings[i]
	}
	return held, last
}

func (o *Origin) mirroredStreams(ctx context.Context) ([]client.Stream, error) {
	o.listing.Lock()
	defer o.listing.Unlock()
	if time.Since(o.listed) > listFresh {
		streams, err := o.control.Streams(ctx)
		if err != nil {
			return nil, err
		}
		o.mirrored, o.listed = slices.DeleteFunc(streams, func(s client.Stream) bool { return len(s.Mirrors) == 0 }), time.Now()
	}
	return o.mirrored, nil
}

// CheckMirrors refuses nodes that cannot mirror a stream.
func (o *Origin) CheckMirrors(name client.Path, nodes []string) error {
	for _, node := range nodes {
		if why := o.unfit(name, node); why != "" {
			return client.Errorf(client.CodeUsage, "%.80q cannot mirror %s: %s; choose another from `gemsctl node ls`", node, name, why)
		}
	}
	return nil
}

func (o *Origin) unfit(name client.Path, node string) string {
	if peer, joined := o.peer(mesh.Name(node)); joined {
		return Barred(o.control.Config(), name, peer)
	}
	return "no such node has joined"
}

// Annotate adds to streams what the nodes have reported: their readers, and how the mirrors stand.
func (o *Origin) Annotate(streams []client.Stream) {
	o.mu.Lock()
	reports := maps.Clone(o.reports)
	o.mu.Unlock()
	readers, aside := map[string]int{}, map[client.Path]map[string]int64{}
	for node, last := range reports {
		for _, held := range last.Holdings {
			if held.Readers > 0 && o.control.Alive(node) {
				readers[held.ID] += held.Readers
			}
		}
		for _, a := range last.SetAside {
			if aside[a.Name] == nil {
				aside[a.Name] = map[string]int64{}
			}
			aside[a.Name][string(node)] += a.Records
		}
	}
	for i, s := range streams {
		streams[i].Subscribers, streams[i].Mirroring = s.Subscribers+readers[s.ID], o.mirroring(s, aside[s.Name])
	}
}

// mirroring also lists a former mirror that has set records aside.
func (o *Origin) mirroring(s client.Stream, aside map[string]int64) (states []client.MirrorState) {
	nodes := slices.AppendSeq(slices.Clone(s.Mirrors), maps.Keys(aside))
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		held, _ := o.holdingOf(mesh.Name(node), s.ID)
		state := client.MirrorState{Node: node, Up: o.control.Alive(mesh.Name(node)), Trouble: held.Trouble}
		state.Behind = min(max(s.Records-held.Synced, 0), s.UnsealedRecords)
		if aside[node] > 0 {
			state.Trouble = fmt.Sprintf("it has set aside %d records that the live log has lost; run `gemsnode salvage` there", aside[node])
		} else if why := o.unfit(s.Name, node); why != "" {
			state.Trouble = why + "; choose another mirror"
		}
		states = append(states, state)
	}
	return states
}
