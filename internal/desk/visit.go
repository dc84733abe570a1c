package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/internal/wire"
)

var errOutOfOrder = errors.New("an order came out of turn; run the same release of gemsnode and gemsd")

// visit is one client's connection.
type visit struct {
	server *Server
	ctx    context.Context
	end    context.CancelFunc
	expiry *time.Timer
	out    *wire.Writer
	// rules is set once gemsd has vouched for the client.
	rules atomic.Pointer[[]string]
	own   chan struct{}
	ready chan Lot

	mu   sync.Mutex
	lots map[LotID]*lot
	last LotID
}

// lot is a blob in memory: an open pack, or else a buffer.
type lot struct {
	sync.Mutex
	pack   *blob.Pack
	buffer *blob.Buffer
	// hash is set once it is sealed.
	hash    blob.Hash
	release func()
}

func (l *lot) free() {
	l.Lock()
	defer l.Unlock()
	if l.pack != nil {
		l.pack.Discard()
	} else if l.buffer != nil {
		l.buffer.Release()
	}
	l.pack, l.buffer, l.hash = nil, nil, blob.Hash{}
	l.release()
}

func newVisit(ctx context.Context, s *Server, conn *net.UnixConn) *visit {
	wire.Widen(conn)
	v := &visit{server: s, out: wire.NewWriter(conn), own: make(chan struct{}, ownBlobs), ready: make(chan Lot, ownBlobs), lots: map[LotID]*lot{}}
	v.ctx, v.end = context.WithCancel(ctx)
	v.expiry = time.AfterFunc(vouchWait, v.end)
	context.AfterFunc(v.ctx, func() { _ = conn.Close() })
	return v
}

// tidy ends a visit whose intake has returned.
func (v *visit) tidy() {
	v.end()
	v.expiry.Stop()
	for id := range v.last {
		v.discard(id + 1)
	}
}

// reserve waits until there is memory for one more blob.
func (v *visit) reserve() (release func(), err error) {
	select {
	case v.own <- struct{}{}:
		return func() { <-v.own }, nil
	case v.server.shared <- struct{}{}:
		return func() { <-v.server.shared }, nil
	case <-v.ctx.Done():
		return nil, errNoVisit
	}
}

func (v *visit) add(l *lot) LotID {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last++
	v.lots[v.last] = l
	return v.last
}

func (v *visit) discard(id LotID) {
	v.mu.Lock()
	l := v.lots[id]
	delete(v.lots, id)
	v.mu.Unlock()
	if l != nil {
		l.free()
	}
}

// borrow locks a lot until the order has been answered.
func (v *visit) borrow(x *exchange, id LotID, sealed bool) (*lot, error) {
	v.mu.Lock()
	l := v.lots[id]
	v.mu.Unlock()
	if l == nil {
		return nil, errNoVisit
	}
	l.Lock()
	if x.done = l.Unlock; l.pack == nil && l.buffer == nil {
		return nil, errNoVisit
	} else if l.hash.IsZero() == sealed {
		return nil, errOutOfOrder
	}
	return l, nil
}

func (v *visit) open(_ *exchange, welcome wire.Welcome) (none wire.None, err error) {
	if !v.rules.CompareAndSwap(nil, &welcome.Rules) {
		return none, errOutOfOrder
	}
	v.expiry.Stop()
	return none, v.out.Send(wire.KindRequest, &welcome)
}

func (v *visit) leave(*exchange, wire.None) (none wire.None, err error) {
	v.end()
	return none, nil
}

func (v *visit) next(x *exchange, _ wire.None) (Lot, error) {
	// An intake that waits for memory cannot see its client go.
	v.expiry.Reset(orphanWait)
	select {
	case l := <-v.ready:
		if l.Last {
			v.expiry.Stop()
		}
		return l, nil
	case <-time.After(pollWait):
		return Lot{}, nil
	case <-x.ctx.Done():
	case <-v.ctx.Done():
	}
	return Lot{}, errNoVisit
}

func (v *visit) seal(x *exchange, s sealing) (sealed Sealed, err error) {
	l, err := v.borrow(x, s.Lot, false)
	if err != nil {
		return sealed, err
	}
	if pack := l.pack; pack != nil {
		stays := make(map[blob.Hash]bool, len(s.Members))
		for _, hash := range s.Members {
			stays[hash] = true
		}
		l.pack, l.buffer = nil, pack.Seal(func(hash blob.Hash) bool { return stays[hash] })
		sealed.Members = pack.Members
	}
	if l.buffer != nil {
		l.hash = blob.Sum(l.buffer.Data)
		sealed.Hash, sealed.Size = l.hash, int64(len(l.buffer.Data))
	}
	return sealed, nil
}

func (v *visit) keep(x *exchange, id LotID) (none wire.None, err error) {
	l, err := v.borrow(x, id, true)
	if err != nil {
		return none, err
	}
	return none, v.server.own.Put(x.ctx, transfer.Write{Name: l.hash.ObjectName(), Buffer: l.buffer, Hash: l.hash})
}

func (v *visit) take(x *exchange, id LotID) (none wire.None, err error) {
	l, err := v.borrow(x, id, true)
	if err == nil {
		x.data = l.buffer.Data
	}
	return none, err
}

func (v *visit) drop(_ *exchange, id LotID) (none wire.None, err error) {
	v.discard(id)
	return none, nil
}

func (v *visit) hand(x *exchange, e Errand) (none wire.None, err error) {
	release, err := v.reserve()
	if err != nil {
		return none, err
	}
	defer release()
	var sent error
	send := func(members []blob.Member, data [][]byte) {
		var pieces []wire.Piece
		for i, m := range members {
			for _, p := range e.Pieces[m.Offset] {
				pieces = append(pieces, wire.Piece{ID: int64(p.File), Offset: p.Offset, Data: data[i]})
			}
		}
		sent = cmp.Or(sent, v.out.SendPieces(pieces))
	}
	source := transfer.Sources{Good: []*transfer.Link{v.server.own}, Blame: func(*transfer.Link, error) bool { return false }}
	if len(e.Members) > 0 {
		_, err = source.FetchMembers(x.ctx, e.Blob.ObjectName(), e.Members, send)
	} else if buffer, failure := source.Fetch(x.ctx, transfer.Whole(e.Blob.ObjectName(), e.Size), e.Blob); failure != nil {
		err = failure
	} else {
		defer buffer.Release()
		send([]blob.Member{{}}, [][]byte{buffer.Data})
	}
	if err != nil {
		return none, fmt.Errorf("%w: %v", ErrUnread, err)
	}
	return none, sent
}
