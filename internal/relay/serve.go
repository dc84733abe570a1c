package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/store"
)

const (
	// stillThere is how often a first hop that waits for its store says so.
	stillThere = time.Second
	// gatherTime is how long after its last write a relay may wait to fill the next.
	gatherTime = 10 * time.Millisecond
)

// ServeHTTP answers the next hop of a job, or the host of a probe.
func (c *Carrier) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var refusal error
	switch out := (outlet{w, http.NewResponseController(w)}); r.URL.Path {
	case piecePath:
		refusal = c.servePiece(out, r)
	case probePath:
		refusal = c.serveProbe(out, r)
	default:
		http.NotFound(w, r)
	}
	if refusal != nil {
		http.Error(w, refusal.Error(), http.StatusForbidden)
	}
}

// outlet sends each write on at once, and gives up on a caller that stops reading.
type outlet struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (o outlet) Write(p []byte) (int, error) {
	_ = o.control.SetWriteDeadline(time.Now().Add(2 * streamPatience)) // without one, the caller's own patience still holds
	n, err := o.ResponseWriter.Write(p)
	if err == nil {
		err = o.control.Flush()
	}
	return n, err
}

func (c *Carrier) servePiece(out outlet, r *http.Request) (refusal error) {
	ticket := r.Header.Get(ticketHeader)
	job, err := c.trust.OpenJob(mesh.FromHeader(ticket))
	if err != nil {
		return err
	}
	var index, hop int
	var s span
	if _, err := fmt.Sscanf(r.URL.RawQuery, "route=%d&hop=%d&from=%d&to=%d", &index, &hop, &s.from, &s.to); err != nil ||
		index < 0 || index >= len(job.Routes) || s.from < 0 || s.to <= s.from || s.to > job.Size || s.size() > mesh.PieceSize {
		return errors.New("the job has no such piece")
	}
	route, next := job.Routes[index], job.Host
	if hop < 0 || hop >= len(route.Hops) || route.Hops[hop] != c.trust.Self {
		return fmt.Errorf("%s is not that hop of the job", c.trust.Self)
	}
	if hop+1 < len(route.Hops) {
		next = route.Hops[hop+1]
	}
	if mesh.Caller(r) != next {
		return errors.New("the caller is not the job's next hop")
	}
	out.Header().Set("Trailer", failureTrailer)
	out.Header().Set("Content-Type", "application/octet-stream")
	if hop == 0 {
		err = c.supply(r.Context(), out, job, route, s)
	} else {
		err = c.forward(r.Context(), out, order{job, ticket}, index, hop-1, s)
	}
	if err != nil {
		out.WriteHeader(http.StatusOK)
		out.Header().Set(failureTrailer, asFailure(err, c.trust.Self).encode())
	}
	return nil
}

// forward copies the previous hop's frames as they come, without looking at them.
func (c *Carrier) forward(ctx context.Context, out io.Writer, job order, route, previous int, s span) error {
	in, err := c.openPiece(ctx, job, route, previous, s)
	if err != nil {
		return err
	}
	defer in.close()
	buffer := frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(buffer)
	began, blocked := time.Now(), time.Duration(0)
	for sent, held := began, 0; ; {
		n, err := in.Read(buffer[held : headerSize+rawSize])
		held += n
		// TLS gives 16 KiB at a time. On a fast link, sending a frame's worth at once halves the system calls.
		if read := time.Now(); held > 0 && (err != nil || held == headerSize+rawSize || read.Sub(sent) > gatherTime) {
			if _, err := out.Write(buffer[:held]); err != nil {
				return err
			}
			sent, held = time.Now(), 0
			// When the next link is the narrow one, this one's speed is only a lower bound.
			if blocked += sent.Sub(read); blocked > max(sent.Sub(began)/4, gatherTime) {
				in.relayed = true
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// supply sends a span from this host's store or memory.
func (c *Carrier) supply(ctx context.Context, out io.Writer, job mesh.Job, route mesh.Route, s span) error {
	quiet := reassure(out)
	defer quiet()
	if err := c.pieces.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.pieces.Release(1)
	return c.readPiece(ctx, job, route, s, func(data []byte) error {
		quiet()
		return writeFrames(out, data, route.Compress)
	})
}

// reassure sends empty frames until stop, which may be called again, has returned.
func reassure(out io.Writer) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(stillThere):
				_, _ = out.Write(seal(make([]byte, headerSize), rawFrame)) // the piece's own write will report it
			}
		}
	}()
	return func() { cancel(); <-stopped }
}

// readPiece shows use a span of the job's blob, as the route's source has it.
func (c *Carrier) readPiece(ctx context.Context, job mesh.Job, route mesh.Route, s span, use func([]byte) error) error {
	source, err := c.link(route.Source)
	if err != nil {
		return &failure{reason: err.Error(), broken: c.trust.Self}
	}
	buffer := pieceBuffers.Get().(*pieceBuffer)
	data := buffer[:s.size()]
	if !route.FromMemory || !c.recall(ctx, source, job, s.from, data) {
		c.disk.begin()
		n, err := source.ReadInto(ctx, job.Object, s.from, data)
		if c.disk.end(n); err == nil && n < len(data) {
			err = fmt.Errorf("it is cut short, so %w", store.ErrDamaged)
		}
		if err != nil {
			// The buffer is left to the collector, as a store that hangs may still write to it.
			lacking := errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrDamaged) || errors.Is(err, store.ErrUnreadable)
			return &failure{reason: fmt.Sprintf("reading %s on %s: %v", source.Name, c.trust.Self, err), source: lacking}
		}
	}
	defer pieceBuffers.Put(buffer)
	return use(data)
}
