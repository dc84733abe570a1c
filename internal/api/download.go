package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

// turnWait is how long a piece waits for those before it while nothing is being sent.
const turnWait = 3 * time.Second

var errOutOfTurn = errors.New("the next piece is held up behind later ones")

func download(x *exchange, svc client.Service) error {
	if x.request.URL.RawQuery != "" {
		return client.Errorf(client.CodeUsage, "a download takes no options; write a ? in a path as %%3F")
	}
	return sendFile(x, svc, client.Path(x.request.PathValue("path")))
}

func sendFile(x *exchange, svc client.Service, path client.Path) error {
	if err := path.Validate(); err != nil {
		return err
	}
	plan, err := svc.Where(x.ctx, client.WhereRequest{Path: path})
	if err != nil {
		return err
	} else if plan.Kind != client.KindFile {
		return client.Errorf(client.CodeUsage, "%q is a link to %q; ask for that file, or use `gemsctl get`", path, plan.Target)
	}
	d := &inOrder{exchange: x, plan: plan, sum: sha256.New(), moved: make(chan struct{})}
	if plan.Size == 0 || x.request.Method == http.MethodHead {
		d.begin()
		return nil
	}
	for err == nil && d.sent < plan.Size {
		if err = d.fetch(svc, false); errors.Is(err, errOutOfTurn) && d.sent < plan.Size {
			err = d.fetch(svc, true)
		}
	}
	return err
}

// inOrder sends a file's pieces, which Fetch delivers in any order, as one stream.
// A piece that is early keeps its reader waiting, so nothing is copied or spooled.
type inOrder struct {
	*exchange
	plan client.Retrieval

	// mu is held while a piece is sent. moved is closed and replaced after each.
	mu    sync.Mutex
	sent  int64
	sum   hash.Hash
	moved chan struct{}
}

func (d *inOrder) begin() {
	header := d.writer.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Length", strconv.FormatInt(d.plan.Size, 10))
	header.Set("Last-Modified", d.plan.MTime.UTC().Format(http.TimeFormat))
	header.Set("ETag", strconv.Quote(d.plan.SHA256.String()))
	d.begun = true
}

// fetch asks for all that has not been sent, or for only the next piece, which cannot be held up.
func (d *inOrder) fetch(svc client.Service, onlyNext bool) error {
	wanted, before := client.Wanted{ID: d.plan.ID}, d.sent
	for i, at := 0, int64(0); at < d.plan.Size; i++ {
		if at < d.sent || onlyNext && at > d.sent {
			wanted.Have = append(wanted.Have, at)
		}
		// An evicted file has no extents, and is rebuilt in segments of the usual size.
		if i < len(d.plan.Extents) {
			at += d.plan.Extents[i].Length
		} else {
			at += blob.TargetSize
		}
	}
	ctx, stop := context.WithCancelCause(d.ctx)
	defer stop(nil)
	err := svc.Fetch(ctx, client.FetchRequest{Files: []client.Wanted{wanted}}, func(pieces []client.Piece) error {
		slices.SortFunc(pieces, func(a, b client.Piece) int { return cmp.Compare(a.Offset, b.Offset) })
		for _, p := range pieces {
			if err := d.send(ctx, p); err != nil {
				stop(err)
				return err
			}
		}
		return nil
	})
	if err == nil && d.sent == before {
		err = errors.New("the file changed while it was read; ask again")
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (d *inOrder) send(ctx context.Context, p client.Piece) error {
	if p.Lost != "" {
		return fmt.Errorf("%q cannot be read now: %s", d.plan.Path, p.Lost)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.sent != p.Offset {
		moved := d.moved
		d.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
		case <-time.After(turnWait):
		}
		if d.mu.Lock(); d.moved == moved {
			return cmp.Or(ctx.Err(), errOutOfTurn)
		}
	}
	// The piece that would complete a wrong file is never sent.
	d.sum.Write(p.Data)
	if d.sent+int64(len(p.Data)) >= d.plan.Size && client.Hash(d.sum.Sum(nil)) != d.plan.SHA256 {
		return fmt.Errorf("the pieces of %q do not add up to its hash; an admin should run `gemsctl audit --verify`", d.plan.Path)
	}
	if !d.begun {
		d.begin()
	}
	if _, err := d.Write(p.Data); err != nil {
		return err
	}
	close(d.moved)
	d.sent, d.moved = d.sent+int64(len(p.Data)), make(chan struct{})
	return nil
}
