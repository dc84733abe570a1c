package client

import (
	"context"

	"github.com/gems-archive/gems/internal/wire"
)

// DefaultNodeSocket is where a gemsnode meets the users of its machine.
const DefaultNodeSocket = "/run/gemsnode/gemsnode.sock"

// WorkflowService is Put and Fetch for a client beside a node. The bytes pass
// between those two, and gemsd directs the node. OnNode makes the calls.
type WorkflowService interface {
	// Adopt stores the files that the client sends to its node, on that node's
	// store where it can. It refuses those that do not lie at or below Root.
	Adopt(ctx context.Context, req AdoptRequest, progress ProgressFunc) (PutReply, error)
	// Deliver has the node send the client what it can of a batch of files,
	// copying blobs to the node first. The rest is left to Fetch.
	Deliver(ctx context.Context, req DeliverRequest) error
}

// Visit names a client's connection to a node's local socket.
type Visit struct {
	Node   string `json:"node"`
	Secret string `json:"secret"`
}

// AdoptRequest is a put whose files go to a node.
type AdoptRequest struct {
	PutOptions
	Visit Visit `json:"visit"`
}

// DeliverRequest is a fetch whose pieces come from a node.
type DeliverRequest struct {
	FetchRequest
	Visit Visit `json:"visit"`
}

// Adopt implements Service.
func (r *Remote) Adopt(ctx context.Context, req AdoptRequest, progress ProgressFunc) (PutReply, error) {
	return callRemote[PutReply](ctx, r, "Adopt", req, progress)
}

// Deliver implements Service.
func (r *Remote) Deliver(ctx context.Context, req DeliverRequest) error {
	_, err := callRemote[wire.None](ctx, r, "Deliver", req, nil)
	return err
}

// NodeProtocol names the layout of what a client and its node exchange.
func NodeProtocol() string { return wire.Protocol(wire.Welcome{}, FileInfo{}, Trailer{}) }
