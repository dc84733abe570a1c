package mesh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
)

// ErrStranger says that a key is not, or is no longer, that of a host of the archive.
var ErrStranger = errors.New("not a host of this archive")

// Roster is the hosts that are trusted now. It is safe for concurrent use.
type Roster struct {
	mu    sync.RWMutex
	seats map[Name]seat
	// changed is closed by the next Replace.
	changed chan struct{}
}

// seat is a peer, and a context that ends when its key stops being trusted.
type seat struct {
	Peer
	tenure context.Context
	end    context.CancelCauseFunc
}

// NewRoster returns a roster of peers.
func NewRoster(peers ...Peer) *Roster {
	r := &Roster{changed: make(chan struct{})}
	r.Replace(peers)
	return r
}

// Replace makes peers the roster. Connections with keys that have left it are closed.
func (r *Roster) Replace(peers []Peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seats := make(map[Name]seat, len(peers))
	for _, peer := range peers {
		s, known := r.seats[peer.Name]
		if known && bytes.Equal(s.Key, peer.Key) {
			delete(r.seats, peer.Name)
		} else {
			s.tenure, s.end = context.WithCancelCause(context.Background())
		}
		s.Peer = peer
		seats[peer.Name] = s
	}
	for _, gone := range r.seats {
		gone.end(ErrStranger)
	}
	close(r.changed)
	r.seats, r.changed = seats, make(chan struct{})
}

// Changed returns a channel that the next Replace closes.
func (r *Roster) Changed() <-chan struct{} {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.changed
}

// Tenure returns a context that ends when the key that name has now leaves the roster.
func (r *Roster) Tenure(name Name) (context.Context, bool) {
	s, ok := r.named(name)
	return s.tenure, ok
}

// Peers returns the hosts in order of name.
func (r *Roster) Peers() []Peer {
	r.mu.RLock()
	defer r.mu.RUnlock()
	peers := make([]Peer, 0, len(r.seats))
	for _, s := range r.seats {
		peers = append(peers, s.Peer)
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Compare(a.Name, b.Name) })
	return peers
}

// Peer finds a host by name.
func (r *Roster) Peer(name Name) (Peer, bool) {
	s, ok := r.named(name)
	return s.Peer, ok
}

func (r *Roster) named(name Name) (seat, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	s, ok := r.seats[name]
	return s, ok
}

func (r *Roster) holder(key []byte) (seat, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, s := range r.seats {
		if len(key) > 0 && bytes.Equal(s.Key, key) {
			return s, true
		}
	}
	return seat{}, false
}
