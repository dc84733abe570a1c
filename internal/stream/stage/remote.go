package stage

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// Path is where a node's port takes orders.
const Path = "/stages/run"

const (
	// Silence is how long a host, or a command that has a standby, may say nothing before it is given up.
	Silence = 700 * time.Millisecond
	pulse   = 100 * time.Millisecond
	// setup allows for the round trips of a handshake with a distant node.
	setup = 2 * Silence
)

// Order has one node run a chain of commands. gemsd signs it.
type Order struct {
	Host  string    `json:"host"`
	Chain []Command `json:"chain"`
	// Kit names the commands' tools and inputs, which are sent once.
	Kit     string    `json:"kit"`
	Expires time.Time `json:"expires"`
}

// Purpose implements mesh.Signable.
func (Order) Purpose() string { return "stage" }

// A frame is one of these bytes, and some items.
const (
	frameOrder = iota + 1
	frameWantKit
	frameReady
	frameItems
	frameEnd
	frameLog
	framePulse
	frameResult
)

// result ends a run.
type result struct {
	Failure *Failure `json:"failure,omitzero"`
	Error   []byte   `json:"error,omitempty"`
}

// link is either end of a run's connection.
type link struct {
	scratch Scratch
	r       *bufio.Reader
	mu      sync.Mutex
	w       *bufio.Writer
}

func (l *link) send(kind byte, items ...Item) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.w.WriteByte(kind), WriteItems(l.w, items), l.w.Flush())
}

func (l *link) sendAll(ctx context.Context, in Feed) error {
	if err := in(ctx, func(items []Item) error { return l.send(frameItems, items...) }); err != nil {
		return err
	}
	return l.send(frameEnd)
}

func (l *link) receive() (kind byte, items []Item, err error) {
	if kind, err = l.r.ReadByte(); errors.Is(err, io.EOF) {
		return 0, nil, errors.New("the connection was closed")
	} else if err == nil {
		items, err = ReadItems(l.r, l.scratch)
	}
	return kind, items, err
}

// receiveAll is the Feed of what sendAll sends.
func (l *link) receiveAll(_ context.Context, yield Sink) error {
	for {
		kind, items, err := l.receive()
		if err != nil || kind == frameEnd {
			return err
		}
		if err := yield(items); err != nil {
			return err
		}
	}
}

// Remote runs commands on a node, as a Runner does here.
type Remote struct {
	Host string
	Dial func(context.Context) (net.Conn, error)
	Sign func(Order) ([]byte, error)
	// KitID tells the folder Kit from any other that the node may have.
	Kit, KitID string
	Scratch    Scratch
}

// impatient fails a read that has waited for too long.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(Silence)) // or the read fails
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errors.New("it has fallen silent")
	}
	return n, err
}

// Run is Runner.Run.
func (r Remote) Run(ctx context.Context, chain []Command, in Feed, out Sink, log Log) error {
	signed, err := r.Sign(Order{Host: r.Host, Chain: chain, Kit: r.KitID, Expires: time.Now().Add(time.Minute)})
	if err != nil {
		return err
	}
	dialing, cancel := context.WithTimeout(ctx, setup)
	defer cancel()
	conn, err := r.Dial(dialing)
	if err != nil {
		return err
	}
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(errEnough)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	l := &link{scratch: r.Scratch, r: bufio.NewReader(impatient{conn}), w: bufio.NewWriterSize(conn, 64<<10)}
	if err := l.open(signed); err != nil {
		return err
	}
	start := func(feed Feed) {
		sender.Go(func() {
			// If the connection is at fault, the node may have said why.
			var broken *net.OpError
			if err := l.sendAll(ctx, feed); err != nil && !errors.As(err, &broken) {
				stop(err)
			}
		})
	}
	for {
		kind, items, err := l.receive()
		switch {
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case kind == frameWantKit:
			start(r.kit)
		case kind == frameReady:
			start(in)
		case kind == frameItems:
			if err := out(items); err != nil {
				return err
			}
		case kind == frameLog && len(items) == 1:
			log(items[0].Name, items[0].Data)
		case kind == frameResult && len(items) == 1:
			return outcome(items[0].Data)
		}
	}
}

func (l *link) open(signed []byte) error {
	if _, err := l.w.WriteString("GET " + Path + " HTTP/1.1\r\nHost: node\r\nConnection: Upgrade\r\nUpgrade: stage\r\n\r\n"); cmp.Or(err, l.w.Flush()) != nil {
		return l.w.Flush()
	}
	response, err := http.ReadResponse(l.r, nil) //nolint:bodyclose // closing the connection does
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusSwitchingProtocols {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 500))
		return fmt.Errorf("it refuses: %s", strings.TrimSpace(string(text)))
	}
	return l.send(frameOrder, Item{Data: signed})
}

func outcome(data []byte) error {
	var r result
	switch err := json.Unmarshal(data, &r); {
	case err != nil:
		return err
	case r.Failure != nil:
		return r.Failure
	case len(r.Error) > 0:
		return errors.New(string(r.Error))
	}
	return nil
}

// The name of an item of a kit is one of these, and then its path.
const (
	kitFolder  = "d"
	kitLink    = "l"
	kitFile    = "f"
	kitProgram = "x"
)

// kit is the Feed of the tools and inputs.
func (r Remote) kit(_ context.Context, yield Sink) error {
	folder := os.DirFS(r.Kit)
	return fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return yield([]Item{{Name: kitFolder + name}})
		case entry.Type()&fs.ModeSymlink != 0:
			target, err := fs.ReadLink(folder, name)
			return cmp.Or(err, yield([]Item{{Name: kitLink + name, Data: []byte(target)}}))
		}
		file, err := os.OpenInRoot(r.Kit, name)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // it is only read
		info, err := file.Stat()
		if err != nil {
			return err
		}
		kind := kitFile
		if info.Mode()&0o111 != 0 {
			kind = kitProgram
		}
		return yield([]Item{{Name: kind + name, Large: io.NewSectionReader(file, 0, info.Size())}})
	})
}
