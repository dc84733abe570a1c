package desk

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// maxVisits bounds the connections. Further clients go through the control host.
	maxVisits = 1024
	// Each visit may have ownBlobs in memory, so that none waits for another, and all share sharedBlobs more.
	ownBlobs, sharedBlobs = 2, 12
	// vouchWait is how long a client may take to have gemsd open its visit.
	vouchWait = 30 * time.Second
	// orphanWait is how long a put outlives the last order for it.
	orphanWait = 2 * byLink
	pollWait   = 5 * time.Second
)

var errNoVisit = errors.New("the program that asked has left the node's socket")

// Server is a node's desk. As an http.Handler it obeys whoever calls, so only
// the control host may.
type Server struct {
	*http.ServeMux
	node   string
	own    *transfer.Link
	shared chan struct{}

	mu     sync.Mutex
	visits map[string]*visit
}

// NewServer returns the desk of the named node, in front of its own store.
func NewServer(node string, own *transfer.Link) *Server {
	s := &Server{ServeMux: http.NewServeMux(), node: node, own: own, shared: make(chan struct{}, sharedBlobs), visits: map[string]*visit{}}
	obey(s, orderOpen, (*visit).open)
	obey(s, orderNext, (*visit).next)
	obey(s, orderSeal, (*visit).seal)
	obey(s, orderKeep, (*visit).keep)
	obey(s, orderTake, (*visit).take)
	obey(s, orderDrop, (*visit).drop)
	obey(s, orderHand, (*visit).hand)
	obey(s, orderClose, (*visit).leave)
	return s
}

// exchange is one order on its way through a visit.
type exchange struct {
	ctx context.Context
	// data follows the result, and done is called after that.
	data []byte
	done func()
}

func obey[Request, Reply any](s *Server, o order[Request, Reply], do func(*visit, *exchange, Request) (Reply, error)) {
	s.HandleFunc("POST "+o.path(), func(w http.ResponseWriter, r *http.Request) {
		var req Request
		var result wire.Result[Reply]
		x := &exchange{ctx: r.Context(), done: func() {}}
		err := wire.NewReader(r.Body).Receive(wire.KindRequest, &req, wire.MaxRequest)
		if v := s.find(r.Header.Get(visitHeader)); err == nil && v == nil {
			err = errNoVisit
		} else if err == nil {
			result.Reply, err = do(v, x, req)
		}
		defer x.done()
		if err != nil {
			result.Failure = &wire.Failure{Message: err.Error()}
			for code, fault := range faults {
				if errors.Is(err, fault) {
					result.Failure.Code = code
				}
			}
		}
		// The control host notices an answer that is cut short.
		out := wire.NewWriter(w)
		_ = out.Queue(wire.KindResult, &result)
		for data := bytes.NewReader(x.data); data.Len() > 0 && out.Err() == nil; {
			_, _ = out.Fill(data, int64(data.Len()))
		}
		_ = out.Flush()
	})
}

func (s *Server) find(secret string) *visit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.visits[secret]
}

// Listen creates a socket that every user of the machine may connect to.
func Listen(path string) (*net.UnixListener, error) {
	if info, err := os.Lstat(path); err == nil {
		conn, err := wire.WithAddress(path, func(address string) (net.Conn, error) { return net.Dial("unix", address) })
		if err == nil {
			_ = conn.Close()
		}
		if err == nil || info.Mode().Type() != fs.ModeSocket {
			return nil, fmt.Errorf("%q is in use; give this node another socket", path)
		}
		if err := os.Remove(path); err != nil {
			return nil, fmt.Errorf("remove the stale socket: %w", err)
		}
	}
	listener, err := wire.WithAddress(path, func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
	})
	if err != nil {
		return nil, fmt.Errorf("create the socket %q: %w", path, err)
	}
	// The address may go through a descriptor that is closed by now.
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Serve receives visits until ctx ends, and closes the listener.
func (s *Server) Serve(ctx context.Context, listener *net.UnixListener) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var visits sync.WaitGroup
	defer visits.Wait()
	for ctx.Err() == nil {
		if conn, err := listener.AcceptUnix(); err == nil {
			visits.Go(func() { s.host(ctx, conn) })
		} else if ctx.Err() == nil {
			// Descriptors run short only for a while.
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// host conducts one visit, which lasts until either the client or gemsd ends it.
func (s *Server) host(ctx context.Context, conn *net.UnixConn) {
	secret, v := rand.Text(), newVisit(ctx, s, conn)
	defer v.tidy()
	s.mu.Lock()
	room := len(s.visits) < maxVisits
	if room {
		s.visits[secret] = v
	}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.visits, secret)
	}()
	if !room || v.out.Send(wire.KindRequest, &wire.Greeting{Protocol: client.NodeProtocol(), Node: s.node, Visit: secret}) != nil {
		return
	}
	// Only the client of a put speaks, once it is welcome. Until then a visit costs no buffers.
	var first [1]byte
	if _, err := io.ReadFull(conn, first[:]); err != nil || v.rules.Load() == nil {
		return
	}
	if newIntake(v, io.MultiReader(bytes.NewReader(first[:]), conn)).run() == nil {
		_, _ = conn.Read(first[:])
	}
}
