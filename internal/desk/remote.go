package desk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/wire"
)

// How long an order may take that needs the node's attention, its disk, or its link.
const promptly, byDisk, byLink = 3 * pollWait, 2 * time.Minute, 15 * time.Minute

// faults are the errors that keep their meaning on the way to the control host.
var faults = map[string]error{"full": store.ErrNoRoom, "unread": ErrUnread}

// ErrUnread: the node's store did not give the right bytes.
var ErrUnread = errors.New("its copy could not be read")

// Remote is the control host's handle on one visit.
type Remote struct {
	client.Visit
	// Transport reaches the node at Base as the control host.
	Transport http.RoundTripper
	Base      string
}

// Open vouches for the client, which may then send files under these rules.
func (r Remote) Open(ctx context.Context, rules []string) error {
	_, err := ask(ctx, r, orderOpen, wire.Welcome{Rules: rules}, promptly, nil)
	return err
}

// Next waits a few seconds for the next lot.
func (r Remote) Next(ctx context.Context) (Lot, error) {
	return ask(ctx, r, orderNext, wire.None{}, promptly, nil)
}

// Seal finishes a lot's blob. A pack keeps only these members.
func (r Remote) Seal(ctx context.Context, lot LotID, members []blob.Hash) (Sealed, error) {
	return ask(ctx, r, orderSeal, sealing{lot, members}, byDisk, nil)
}

// Keep writes a sealed lot durably to the node's store.
func (r Remote) Keep(ctx context.Context, lot LotID) error {
	_, err := ask(ctx, r, orderKeep, lot, byDisk, nil)
	return err
}

// Take reads the bytes of a sealed lot.
func (r Remote) Take(ctx context.Context, lot LotID, into []byte) error {
	_, err := ask(ctx, r, orderTake, lot, byLink, into)
	return err
}

// Drop frees a lot's memory for the next.
func (r Remote) Drop(ctx context.Context, lot LotID) error {
	_, err := ask(ctx, r, orderDrop, lot, promptly, nil)
	return err
}

// Hand returns once the errand's pieces are in the client's socket.
func (r Remote) Hand(ctx context.Context, e Errand) error {
	_, err := ask(ctx, r, orderHand, e, byDisk, nil)
	return err
}

// Close ends the visit, even after ctx has ended.
func (r Remote) Close(ctx context.Context) error {
	_, err := ask(context.WithoutCancel(ctx), r, orderClose, wire.None{}, pollWait, nil)
	return err
}

// ask gives an order. The bytes that follow its result fill data.
func ask[Request, Reply any](ctx context.Context, r Remote, o order[Request, Reply], req Request, patience time.Duration, data []byte) (reply Reply, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("node %s: %w", r.Node, err)
		}
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer came within %s", patience))
	defer cancel()
	var body bytes.Buffer
	_ = wire.NewWriter(&body).Send(wire.KindRequest, &req) // a buffer takes everything
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.Base+o.path(), &body)
	if err != nil {
		return reply, err
	}
	request.Header.Set(visitHeader, r.Secret)
	response, err := r.Transport.RoundTrip(request)
	if err != nil {
		// Not wrapped: a caller must not take it for the end of the files.
		return reply, errors.New(err.Error())
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("it answered with status %d; run the same release of gemsnode and gemsd", response.StatusCode)
	}
	in := wire.NewReader(response.Body)
	var result wire.Result[Reply]
	if err := in.Receive(wire.KindResult, &result, wire.MaxRequest); err != nil {
		return reply, err
	}
	switch failure := result.Failure; {
	case failure != nil && faults[failure.Code] != nil:
		return reply, fmt.Errorf("%w: %.300q", faults[failure.Code], failure.Message)
	case failure != nil:
		return reply, fmt.Errorf("%.300q", failure.Message)
	case data != nil:
		_, err = io.ReadFull(&content{in: in}, data)
	}
	return result.Reply, err
}

// content reads a run of Data frames. At its end, next is the kind of the frame that follows.
type content struct {
	in   *wire.Reader
	next wire.Kind
}

func (c *content) Read(p []byte) (int, error) {
	for c.next == 0 && c.in.Left() == 0 {
		kind, err := c.in.Next()
		if err != nil {
			return 0, err
		}
		if kind != wire.KindData {
			c.next = max(kind, wire.KindRequest)
		}
	}
	if c.next != 0 {
		return 0, io.EOF
	}
	return c.in.Read(p)
}
