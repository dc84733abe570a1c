package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/disk"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/view"
)

const (
	// copiesFolder and asideFolder are in a node's state folder.
	copiesFolder, asideFolder = "stream-copies", "set-aside"
	reportEvery               = time.Second
	// keepWanted is how long a node keeps what subscribers have read, if there is room.
	keepWanted = time.Hour
	// keepSealed is how long a mirror keeps the rest once it may go, for readers that have yet to fail over.
	keepSealed = time.Minute
)

// Options are a Holder's surroundings.
type Options struct {
	StateDir string
	Trust    *mesh.Trust
	Log      zerolog.Logger
	// Space is the most that the copies may take. With none, the node holds no stream.
	Space int64
	// Spare, if set, says how much of that the node's other data leaves.
	Spare func(context.Context) int64
}

// Holder is a node's side: its copies of streams, and their readers.
type Holder struct {
	Options
	uplink  uplink
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	// restored is closed once the mirrors on disk have been read.
	restored chan struct{}
	sessions atomic.Int64

	// used has the bytes of the copies, and aside those of what was set aside.
	used, aside atomic.Int64
	reserving   sync.Mutex

	// folders guards replicas, and the folders that they have. It is taken before a replica's lock.
	folders  sync.RWMutex
	replicas map[string]*replica
	views    *view.Server
}

// NewHolder returns a Holder that does nothing until it is Run.
func NewHolder(opts Options) *Holder {
	h := &Holder{Options: opts, views: view.New(view.Options{}), restored: make(chan struct{}), replicas: map[string]*replica{}}
	h.uplink.transport = opts.Trust.Transport()
	h.life, h.end = context.WithCancel(context.Background())
	return h
}

// Run takes up the mirrors on disk, and follows gemsd's orders until ctx ends.
func (h *Holder) Run(ctx context.Context) error {
	h.restoreAll()
	for {
		rest := reportEvery
		if err := reportRoute.call(ctx, &h.uplink, h.report(), h.obey); err != nil {
			rest = reportEvery / 4 // the node's session logs that gemsd is lost
		}
		if h.trim(time.Now()); sleep.For(ctx, rest) != nil {
			break
		}
	}
	h.end()
	// A pull starts under its copy's lock, and none does from now on.
	for _, r := range h.all() {
		r.locked(r.announce)
	}
	h.running.Wait()
	h.uplink.transport.CloseIdleConnections()
	return nil
}

func (h *Holder) restoreAll() {
	h.folders.Lock()
	defer h.folders.Unlock()
	defer close(h.restored)
	root := filepath.Join(h.StateDir, copiesFolder)
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		err = errors.Join(err, h.restore(filepath.Join(root, entry.Name())))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.Log.Warn().Err(err).Msg("a copy of a stream cannot be read, and is left as it is")
	}
}

func (h *Holder) all() []*replica {
	h.folders.RLock()
	defer h.folders.RUnlock()
	return slices.Collect(maps.Values(h.replicas))
}

func (h *Holder) held(id string) *replica {
	h.folders.RLock()
	defer h.folders.RUnlock()
	return h.replicas[id]
}

func (h *Holder) newReplica(about facts, dir string) *replica {
	r := &replica{
		holder: h, views: h.views, dir: dir, about: about, visited: time.Now(),
		files: map[client.Hash]*kept{}, successors: map[client.Hash]client.RecordFile{},
		readers: map[*reader]struct{}{}, changed: make(chan struct{}),
	}
	r.life, r.end = context.WithCancelCause(h.life)
	return r
}

// replicaOf starts an empty copy if there is none.
func (h *Holder) replicaOf(about facts) (*replica, error) {
	h.folders.Lock()
	defer h.folders.Unlock()
	if r := h.replicas[about.ID]; r != nil {
		return r, nil
	}
	root := filepath.Join(h.StateDir, copiesFolder)
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, unwritable(err)
	}
	dir, err := os.MkdirTemp(root, "")
	if err == nil {
		err = disk.Sync(h.StateDir)
	}
	if err != nil {
		return nil, unwritable(err)
	}
	h.replicas[about.ID] = h.newReplica(about, dir)
	return h.replicas[about.ID], nil
}

func (h *Holder) report() report {
	aside, _ := ListSetAside(h.StateDir) // `gemsnode salvage` says what is wrong
	var bytes int64
	for _, a := range aside {
		bytes += a.Bytes
	}
	h.aside.Store(bytes)
	state := report{Space: h.Space, SetAside: aside}
	for _, r := range h.all() {
		r.locked(func() { state.Holdings = append(state.Holdings, r.holding()) })
	}
	return state
}

func (r *replica) holding() holding {
	held := holding{claim: r.claim(), Following: r.isMirror() || r.whole > 0, From: r.about.Records, Readers: r.sessions, Trouble: r.trouble}
	held.Synced = r.reach(r.about.Sealed, func(s *segment) int64 { return s.synced })
	for i, s := range slices.Backward(r.segments) {
		if i < len(r.segments)-1 && s.end != held.From {
			break
		}
		held.From = s.first
	}
	return held
}

func (h *Holder) obey(told orders) error {
	for _, id := range slices.Concat(told.Drop, told.Diverged) {
		if r := h.held(id); r != nil {
			h.giveUp(r, errors.New("gemsd has withdrawn the node's copy of the stream"), slices.Contains(told.Diverged, id))
		}
	}
	for _, about := range told.Keep {
		if r := h.held(about.ID); r != nil {
			r.locked(func() { r.learn(about); r.setMirror(false) })
		}
	}
	for _, about := range told.Mirror {
		r, err := h.replicaOf(about)
		if err != nil {
			h.Log.Error().Err(err).Str("stream", string(about.Name)).Msg("cannot mirror a stream")
			continue
		}
		r.locked(func() { r.learn(about); r.setMirror(true) })
	}
	return nil
}

// giveUp ends a copy and its readers. If it has diverged, a mirror's unsealed records are set aside.
func (h *Holder) giveUp(r *replica, cause error, diverged bool) {
	h.folders.Lock()
	defer h.folders.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return
	}
	r.end(cause)
	r.announce()
	delete(h.replicas, r.about.ID)
	if diverged {
		h.views = view.New(view.Options{}) // the old one has results for the same positions
	}
	for _, k := range r.spare() {
		r.remove(k)
	}
	for _, s := range r.segments {
		h.used.Add(-s.size)
	}
	var err error
	if diverged && len(r.segments) > 0 {
		h.Log.Error().Str("stream", string(r.about.Name)).Msg("this mirror has unsealed records that gemsd no longer has; they are set aside for `gemsnode salvage`")
		err = r.setAside()
	} else {
		err = os.RemoveAll(r.dir)
	}
	if r.segments = nil; err != nil {
		h.Log.Error().Err(fmt.Errorf("%w; the next start tries again", err)).Msg("cannot clear a copy of a stream away")
	}
}

// trim removes what has not been used for long, and forgets a copy of which nothing is left.
func (h *Holder) trim(now time.Time) {
	for _, r := range h.all() {
		var idle bool
		r.locked(func() {
			for _, k := range r.spare() {
				// A mirror's files may belong to unsealed records.
				long := k.wanted || filepath.Ext(k.path) != segmentSuffix
				if age := now.Sub(k.used); r.life.Err() == nil && (age > keepWanted || age > keepSealed && !long) {
					r.remove(k)
				}
			}
			idle = !r.isMirror() && r.sessions+len(r.segments)+len(r.files) == 0 && now.Sub(r.visited) > keepSealed
		})
		if idle {
			h.giveUp(r, errors.New("the node has let its copy of the stream go"), false)
		}
	}
}
