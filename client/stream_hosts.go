package client

import (
	"context"
	"time"
)

// StreamHostService tells readers where a stream can be read. Follow uses it.
type StreamHostService interface {
	// StreamHosts lists the hosts that may serve a subscription, nearest first.
	StreamHosts(ctx context.Context, req StreamHostsRequest) (StreamHosts, error)
}

// StreamHostsRequest describes a subscription and its reader.
type StreamHostsRequest struct {
	Subscribe SubscribeRequest `json:"subscribe"`
	// Site is the reader's. Without it, gemsd goes by Networks: the reader's addresses, written like 10.1.0.7/24.
	Site     string   `json:"site,omitzero"`
	Networks []string `json:"networks,omitempty"`
	// Expires is when the caller's rights end, if they do. gemsd sets it.
	Expires time.Time `json:"-"`
}

// StreamHosts is where a subscription can be read.
type StreamHosts struct {
	Hosts []StreamHost `json:"hosts"`
	// Site is the one that the reader was taken to be at.
	Site string `json:"site"`
	// Beacons has a host of each site, the control host first, if Site is only a guess.
	Beacons []StreamHost `json:"beacons,omitempty"`
	// Start is where the subscription begins, and Records where the stream ends now.
	Start   Cursor `json:"start"`
	Records int64  `json:"records"`
}

// StreamHost is a node, or with no Node gemsd itself.
type StreamHost struct {
	Node string `json:"node,omitzero"`
	Site string `json:"site"`
	// Dial is the node's host:port, and Key the Ed25519 key that it must prove there.
	Dial string `json:"dial,omitzero"`
	Key  []byte `json:"key,omitzero"`
	// Ticket opens this stream on this node, for a short while.
	Ticket []byte `json:"ticket,omitzero"`
}

// MirrorState is how a node's copy of a live log stands.
type MirrorState struct {
	Node string `json:"node"`
	Up   bool   `json:"up"`
	// Behind counts the unsealed records that the node had not synced when it last reported.
	Behind  int64  `json:"behind"`
	Trouble string `json:"trouble,omitzero"`
}

// StreamHosts implements Service.
func (r *Remote) StreamHosts(ctx context.Context, req StreamHostsRequest) (StreamHosts, error) {
	return callRemote[StreamHosts](ctx, r, "StreamHosts", req, nil)
}
