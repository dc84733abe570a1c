// Package node is the store that a gemsnode serves, gems://NODE: the control host's
// backend, and the handler that answers it. Calls are HTTP/1.1 over mutual TLS.
package node

import (
	"bufio"
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/internal/store"
)

// Dialer returns a connection to a node on which both ends have proved who they are.
// Its errors give the next step.
type Dialer func(ctx context.Context, node string) (net.Conn, error)

// Options name a node.
type Options struct {
	Node string
	Dial Dialer
	// RemoteHash lets the node hash its own copies.
	RemoteHash bool
}

// Store implements store.Store and store.Hasher.
type Store struct {
	Options
	pool *http.Transport
}

// New returns a node's store, without contacting it.
func New(o Options) *Store {
	return &Store{Options: o, pool: &http.Transport{
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := o.Dial(ctx, o.Node)
			if err != nil {
				return nil, undialled{err}
			}
			return conn, nil
		},
		MaxIdleConnsPerHost:    64,
		IdleConnTimeout:        time.Minute,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxLine,
	}}
}

// Close lets go of the idle connections.
func (s *Store) Close() { s.pool.CloseIdleConnections() }

func named(name string) url.Values { return url.Values{"name": {name}} }

// Prepare implements store.Store.
func (s *Store) Prepare(ctx context.Context) error {
	return s.do(ctx, call{method: http.MethodPost, verb: "prepare"})
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, name string, body store.Body) error {
	if len(body.Data) > maxBody {
		return fmt.Errorf("%q: %w: it is larger than any blob", name, store.ErrRefused)
	}
	return s.do(ctx, call{method: http.MethodPut, verb: "object", query: named(name), data: body.Data, chunk: body.Chunk, tick: body.Tick})
}

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (n int, err error) {
	query := url.Values{"name": {name}, "offset": {strconv.FormatInt(offset, 10)}, "length": {strconv.Itoa(len(p))}}
	err = s.do(ctx, call{method: http.MethodGet, verb: "object", query: query, tick: tick, answer: func(r *http.Response, tick store.Tick) error {
		if r.ContentLength < 0 || r.ContentLength > int64(len(p)) {
			return errNonsense
		}
		for size := int(r.ContentLength); n < size; {
			end := min(n+step, size)
			if err := tick(end - n); err != nil {
				return err
			}
			got, err := io.ReadFull(r.Body, p[n:end])
			if n += got; err != nil {
				return err
			}
		}
		return nil
	}})
	return n, err
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, name string) (store.Object, error) {
	found, err := ask[object](ctx, s, call{verb: "stat", query: named(name)})
	found.Name = []byte(name)
	return found.described(), err
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	return s.do(ctx, call{method: http.MethodGet, verb: "list", query: named(folder), answer: func(r *http.Response, _ store.Tick) error {
		lines := bufio.NewScanner(r.Body)
		lines.Buffer(nil, maxLine)
		for lines.Scan() {
			var l line
			switch err := cmp.Or(ctx.Err(), lines.Err(), json.Unmarshal(lines.Bytes(), &l)); {
			case err != nil:
				return err
			case l.Error != "":
				return own{said{node: s.Node, text: l.Error}}
			case l.Object == nil:
				lines.Scan() // a body that is read to its end frees its connection
				return nil
			case !strings.HasPrefix(string(l.Object.Name), folder) || l.Object.Size < 0:
				return errNonsense
			}
			if err := visit(l.Object.described()); err != nil {
				return own{err}
			}
		}
		return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
	}})
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.do(ctx, call{method: http.MethodDelete, verb: "object", query: named(name)})
}

// Space implements store.Store.
func (s *Store) Space(ctx context.Context) (store.Space, error) {
	room, err := ask[space](ctx, s, call{verb: "space"})
	return store.Space{Total: room.Total, Free: room.Free, Files: room.Files, FreeFiles: room.FreeFiles}, err
}

// Algorithm implements store.Hasher.
func (s *Store) Algorithm() crypto.Hash {
	if s.RemoteHash {
		return crypto.SHA256
	}
	return 0
}

// Hash implements store.Hasher.
func (s *Store) Hash(ctx context.Context, name string, tick store.Tick) ([]byte, error) {
	sum, err := ask[[]byte](ctx, s, call{verb: "hash", query: named(name), tick: tick})
	if err == nil && len(sum) != sha256.Size {
		return nil, s.explain(ctx, errNonsense)
	}
	return sum, err
}

var errNonsense = errors.New("its answer makes no sense")

// ask makes a call whose answer is a little JSON.
func ask[T any](ctx context.Context, s *Store, c call) (value T, err error) {
	c.method = http.MethodGet
	c.answer = func(r *http.Response, _ store.Tick) error {
		return json.UnmarshalRead(io.LimitReader(r.Body, maxLine), &value)
	}
	err = s.do(ctx, c)
	return value, err
}
