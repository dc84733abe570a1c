package desk

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/mem"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/internal/wire"
)

// caller is both ends of a visit: a client on the socket, and the control host.
type caller struct {
	*testing.T
	Remote
	own *transfer.Link
	in  *wire.Reader
	out *wire.Writer
}

func (c *caller) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func call(t *testing.T) *caller {
	c := &caller{T: t, own: transfer.NewLink(0, "own", mem.New(), transfer.Limits{Transfers: 2, Stall: time.Minute})}
	c.must(c.own.Prepare(t.Context()))
	c.must(c.own.PutSmall(t.Context(), store.MarkerName, []byte("{}")))
	s, socket := NewServer("n1", c.own), filepath.Join(t.TempDir(), "s")
	listener, err := Listen(socket)
	c.must(err)
	go s.Serve(t.Context(), listener)
	web := httptest.NewServer(s)
	t.Cleanup(web.Close)
	conn, err := wire.WithAddress(socket, func(address string) (net.Conn, error) { return net.Dial("unix", address) })
	c.must(err)
	context.AfterFunc(t.Context(), func() { _ = conn.Close() })
	c.in, c.out = wire.NewReader(conn), wire.NewWriter(conn)
	var greeting wire.Greeting
	c.must(c.in.Receive(wire.KindRequest, &greeting, maxFrame))
	c.Remote = Remote{Visit: client.Visit{Node: greeting.Node, Secret: greeting.Visit}, Transport: web.Client().Transport, Base: web.URL}
	return c
}

func (c *caller) welcome(rules ...string) {
	c.must(c.Open(c.Context(), rules))
	c.must(c.in.Receive(wire.KindRequest, new(wire.Welcome), maxFrame))
}

// send puts one file. The node may hang up at any point.
func (c *caller) send(rule string, info client.FileInfo, data []byte) {
	_ = c.out.Queue(wire.KindRequest, &rule)
	_ = c.out.Queue(wire.KindFile, &info)
	for from := bytes.NewReader(data); from.Len() > 0; {
		_, _ = c.out.Fill(from, int64(from.Len()))
	}
	_ = c.out.Queue(wire.KindTrailer, &client.Trailer{})
	_ = c.out.Queue(wire.KindEnd, &wire.None{})
	_ = c.out.Send(wire.KindEnd, &wire.None{})
}

func TestTheNodeHashesForItselfAndWritesOnlyWhenTold(t *testing.T) {
	c, ctx, data := call(t), t.Context(), []byte("an output")
	c.welcome("r")
	c.send("r", client.FileInfo{Path: "a", Kind: client.KindFile, Size: int64(len(data)), SHA256: blob.Sum([]byte("another"))}, data)
	lot, err := c.Next(ctx)
	if c.must(err); len(lot.Small) != 1 || lot.Small[0].SHA256 != blob.Sum(data) || !lot.Last {
		t.Fatalf("got %+v", lot)
	}
	if c.Keep(ctx, lot.ID) == nil {
		t.Fatal("an unsealed pack was kept")
	}
	sealed, err := c.Seal(ctx, lot.ID, []blob.Hash{blob.Sum(data)})
	c.must(err)
	if _, err := c.own.Stat(ctx, sealed.Hash.ObjectName()); !errors.Is(err, store.ErrNotFound) {
		t.Fatalf("before the order to keep it: %v", err)
	}
	c.must(c.Keep(ctx, lot.ID))

	errand := Errand{Blob: sealed.Hash, Size: sealed.Size, Members: sealed.Members, Pieces: map[int64][]Piece{sealed.Members[0].Offset: {{File: 7}}}}
	c.must(c.Hand(ctx, errand))
	c.must(c.in.Expect(wire.KindPieces))
	pieces, err := c.in.ReadPieces(func(size int) ([]byte, error) { return make([]byte, size), nil })
	if c.must(err); len(pieces) != 1 || pieces[0].ID != 7 || !bytes.Equal(pieces[0].Data, data) {
		t.Fatalf("got %+v", pieces)
	}
	c.must(c.own.PutSmall(ctx, sealed.Hash.ObjectName(), make([]byte, sealed.Size)))
	if err := c.Hand(ctx, errand); !errors.Is(err, ErrUnread) {
		t.Fatalf("a damaged copy: %v", err)
	}
}

func TestBadStreamsEndTheVisit(t *testing.T) {
	for name, bad := range map[string]struct {
		welcome    bool
		rule       string
		says, size int64
	}{
		"not vouched for": {false, "r", 1, 1},
		"forbidden rule":  {true, "secret", 1, 1},
		"too long":        {true, "r", 1, 2},
		"too short":       {true, "r", 2, 1},
		"large and short": {true, "r", blob.PackBelow, 1},
		"negative":        {true, "r", -1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := call(t)
			if bad.welcome {
				c.welcome("r")
			}
			c.send(bad.rule, client.FileInfo{Path: "a", Kind: client.KindFile, Size: bad.says}, make([]byte, bad.size))
			if kind, err := c.in.Next(); err == nil || errors.Is(err, io.EOF) {
				t.Fatalf("the client got a frame of kind %d", kind)
			}
			if lot, err := c.Next(t.Context()); err == nil {
				t.Fatalf("the control host got %+v", lot)
			}
		})
	}
}

func TestOrdersNeedTheVisitsSecret(t *testing.T) {
	c := call(t)
	if c.Secret = "guessed"; c.Open(t.Context(), nil) == nil {
		t.Fatal("another visit was opened")
	}
}

func TestListenReplacesOnlyAStaleSocket(t *testing.T) {
	c, path := caller{T: t}, filepath.Join(t.TempDir(), "s")
	first, err := Listen(path)
	c.must(err)
	if _, err := Listen(path); err == nil {
		t.Fatal("a live socket was replaced")
	}
	c.must(first.Close())
	second, err := Listen(path)
	c.must(errors.Join(err, second.Close(), os.Remove(path), os.WriteFile(path, nil, 0o600)))
	if _, err := Listen(path); err == nil {
		t.Fatal("a file was replaced")
	}
}
