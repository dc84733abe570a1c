package chirp

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/store"
)

const (
	// maxTransfer is the most that one pread moves.
	maxTransfer = 16 << 20
	maxChunk    = 4 << 20
	noFile      = -1
	// These bound the tidying up after a failure. A server with a quota can keep
	// a second connection waiting for a second.
	drainTimeout, discardTimeout = 250 * time.Millisecond, 2 * time.Second
)

// conn is one logged-in connection. Requests are queued, and sent when a reply
// is first needed, so that a whole batch takes one round trip.
type conn struct {
	replies
	socket *net.TCPConn
	out    *bufio.Writer
	// firstFree says that the one open file always gets descriptor 0, so that
	// requests which use it need not wait for the reply to open.
	firstFree bool
	// fd and file are the open file.
	fd   int64
	file info
	// unread holds the current call's steps, in order.
	unread []step
	// owed counts the replies that are due, and that nobody waits for.
	owed int
	// answered is set once the current call has had a reply.
	answered  bool
	idleSince time.Time
}

func newConn(socket *net.TCPConn) *conn {
	c := &conn{socket: socket, out: bufio.NewWriter(socket)}
	c.replies = newReplies(flushingReader{c})
	return c
}

type flushingReader struct{ *conn }

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.out.Flush(); err != nil {
		return 0, err
	}
	n, err := r.socket.Read(p)
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	return n, err
}

var errHungUp = errors.New("the server closed the connection")

// send queues a request. A failure to write shows when its reply is read.
func (c *conn) send(words ...any) { _, _ = fmt.Fprintln(c.out, words...) }

// reply reads the replies that precede this call's, and returns the parser.
func (c *conn) reply() replies {
	for ; c.owed > 0; c.owed-- {
		// A broken connection fails the next read as well.
		_ = c.status()
	}
	if _, err := c.in.Peek(1); err == nil {
		c.answered = true
	}
	return c.replies
}

// closeFile does not wait. It comes after a call's last reply.
func (c *conn) closeFile() {
	c.send("close", c.fd)
	c.owed++
}

// step reads the reply to a request that is already queued.
type step func() error

// expect makes a step that askOpen can take early, and that remembers its result.
func (c *conn) expect(read step) step {
	once := sync.OnceValue(read)
	c.unread = append(c.unread, once)
	return once
}

func (c *conn) ask(words ...any) step {
	c.send(words...)
	return c.expect(func() error { return c.reply().status() })
}

func (c *conn) askStat(path string) step {
	c.send("stat", path)
	return c.expect(func() error {
		_, err := c.reply().stat()
		return err
	})
}

// askOpen sets c.fd for the requests that follow, waiting for it only if it must.
// The step sets c.file.
func (c *conn) askOpen(path, flags string) step {
	c.send("open", path, flags, fileMode)
	opened := c.expect(func() error {
		fd, file, err := c.reply().described()
		switch {
		case err != nil:
			return err
		case c.firstFree && fd != 0:
			return fmt.Errorf("%w: it numbers open files from %d, unlike chirp_server", errMalformed, fd)
		}
		c.fd, c.file = fd, file
		return nil
	})
	if !c.firstFree {
		c.fd = noFile
		_ = all(c.unread...)() // each step keeps its error
		c.unread = nil
	}
	return opened
}

// askSync puts a file or a folder on disk.
func (c *conn) askSync(path, flags string) step {
	return all(c.askOpen(path, flags), c.ask("fsync", c.fd), c.ask("close", c.fd))
}

func (s step) except(expected ...error) step { return func() error { return except(s(), expected...) } }

// all reads every reply, to keep the connection in step, and returns the first refusal.
func all(steps ...step) step {
	return func() (first error) {
		for _, read := range steps {
			err := read()
			if err != nil && !inStep(err) {
				return err
			}
			first = cmp.Or(first, err)
		}
		return first
	}
}

// inStep reports whether an error leaves no reply unread.
func inStep(err error) bool {
	return isRefusal(err) || store.IsAny(err, errNotAFile, errNoWrites, errNoMarker)
}

// inChunks ticks before it moves each part of p.
func inChunks(ctx context.Context, p []byte, chunk int, tick store.Tick, move func([]byte) (int, error)) error {
	for len(p) > 0 {
		n := min(len(p), chunk)
		if err := announce(ctx, tick, n); err != nil {
			return err
		}
		if _, err := move(p[:n]); err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

func announce(ctx context.Context, tick store.Tick, bytes int) error {
	if tick != nil {
		if err := tick(bytes); err != nil {
			return final{err}
		}
	}
	return ctx.Err()
}

// drain lets the server finish what it was sent, so that a tidy-up comes after that.
func (c *conn) drain() {
	_ = c.socket.SetDeadline(time.Now().Add(drainTimeout))
	_ = c.socket.CloseWrite()
	_, _ = io.Copy(io.Discard, c.socket)
}

func escape(path string) string {
	var escaped strings.Builder
	for _, b := range []byte(path) {
		if b == '/' || isPlain(b) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}
