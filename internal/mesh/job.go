// Package mesh is what the control host and its nodes say to each other, and how
// each proves who it is.
package mesh

import (
	"context"
	"errors"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/transfer"
)

// Name names a host that carries bytes: a node, or the control host.
type Name string

// Controller is gemsd, which reaches every store and carries like a node.
const Controller Name = "gemsd"

// StoreID is the id in a store's marker. Hosts may know one store by different names.
type StoreID string

// PieceSize is the unit in which a blob is shared out among its routes.
const PieceSize = 1 << 20

// Job has one host put one blob on a store that it reaches. It pulls pieces over
// all the routes at once, so a route that fails or crawls loses its work to the
// others. The control host signs it, and every hop checks that.
type Job struct {
	ID string `json:"id"`
	// Object is the blob's or the entry's name on a store.
	Object string    `json:"object"`
	Hash   blob.Hash `json:"hash"`
	Size   int64     `json:"size"`
	Host   Name      `json:"host"`
	Target StoreID   `json:"target"`
	Routes []Route   `json:"routes"`
	// Fixed shares the blob among the routes by their Rate, and moves work only off a route that fails.
	Fixed bool `json:"fixed,omitzero"`
	// Paced has the host ask before each piece, which is how caps and pre-emption reach it.
	Paced   bool      `json:"paced,omitzero"`
	Expires time.Time `json:"expires"`
}

// Route is one way for pieces to reach a job's host.
type Route struct {
	Source StoreID `json:"source"`
	// Hops starts with the host that reads the source, and goes on with the relays.
	// It is empty if the job's host reads the source itself.
	Hops []Name `json:"hops,omitempty"`
	// Compress has the first hop use zstd on the pieces that it shrinks.
	Compress bool `json:"compress,omitzero"`
	// FromMemory lets the first hop answer from the blobs that it has in memory, and keep this one there.
	FromMemory bool `json:"from_memory,omitzero"`
	// Rate is the bytes a second that the planner expects of it, or zero.
	Rate float64 `json:"rate,omitzero"`
	// Quota, if not zero, is the most of the blob that a dear route may carry.
	Quota int64 `json:"quota,omitzero"`
}

// Fault sorts a job's failure by what the control host does next.
type Fault string

// The faults.
const (
	NoFault Fault = ""
	// NoRoute: no route gave the right bytes, and nothing was written.
	NoRoute Fault = "routes"
	// TargetFull and TargetFailed: the write began.
	TargetFull   Fault = "full"
	TargetFailed Fault = "target"
	Cancelled    Fault = "cancelled"
)

// Outcome is how a job ended. With NoFault, the target durably has bytes with the job's hash.
type Outcome struct {
	ID    string `json:"id"`
	Fault Fault  `json:"fault,omitzero"`
	Error string `json:"error,omitzero"`
	// Held says that the target had the blob intact, so nothing was sent.
	Held bool `json:"held,omitzero"`
	// Routes are in the job's order.
	Routes []RouteOutcome `json:"routes"`
}

// RouteOutcome is what one route did.
type RouteOutcome struct {
	// Bytes were delivered as WireBytes, pieces that came twice included.
	Bytes     int64   `json:"bytes"`
	WireBytes int64   `json:"wire_bytes"`
	Seconds   float64 `json:"seconds"`
	Error     string  `json:"error,omitzero"`
	// Broken is the hop that failed, if that is known.
	Broken Name `json:"broken,omitzero"`
	// SourceSuspect says that the source lacks the blob or gave wrong bytes. Only a reread decides.
	SourceSuspect bool `json:"source_suspect,omitzero"`
}

// Probe has a host measure the link from another, with bytes that mean nothing. It is signed like a job.
type Probe struct {
	ID      string    `json:"id"`
	From    Name      `json:"from"`
	Host    Name      `json:"host"`
	Bytes   int64     `json:"bytes"`
	Expires time.Time `json:"expires"`
}

// Sample has a host compress some pieces of a blob where it lies.
type Sample struct {
	Host   Name    `json:"host"`
	Source StoreID `json:"source"`
	Object string  `json:"object"`
	Size   int64   `json:"size"`
}

// Squeeze is what a Sample showed.
type Squeeze struct {
	Bytes           int64   `json:"bytes"`
	CompressedBytes int64   `json:"compressed_bytes"`
	Seconds         float64 `json:"seconds"`
}

// Flow is traffic that a host has received from another.
type Flow struct {
	From  Name  `json:"from"`
	Bytes int64 `json:"bytes"`
	// Seconds is how long at least one read was waiting for it.
	Seconds float64 `json:"seconds"`
	// Relayed says that some of it had crossed another link first, so this one may be wider.
	Relayed bool `json:"relayed,omitzero"`
}

// Reach is a store that a host can read and write by itself.
type Reach struct {
	Store StoreID `json:"store"`
	// Own is the folder that the node serves, and Mounted another on a file system that it has.
	Own     bool `json:"own,omitzero"`
	Mounted bool `json:"mounted,omitzero"`
}

// Heartbeat is a host's state. Flows and the disk's figures cover the time since the last one.
type Heartbeat struct {
	Host Name `json:"host"`
	// Boot changes when the process starts again, which ends its jobs.
	Boot   string  `json:"boot"`
	Stores []Reach `json:"stores"`
	// Bandwidth is its owner's cap in bytes a second, or zero.
	Bandwidth int64 `json:"bandwidth,omitzero"`
	// Stages is how many stages of pipelines its owner lets it run at once.
	Stages int `json:"stages,omitzero"`
	// Load is the share of its processors that is busy.
	Load        float64 `json:"load"`
	FreeMemory  int64   `json:"free_memory"`
	DiskBytes   int64   `json:"disk_bytes,omitzero"`
	DiskSeconds float64 `json:"disk_seconds,omitzero"`
	Flows       []Flow  `json:"flows,omitempty"`
}

// Peer is a host of the archive that has not been revoked.
type Peer struct {
	Name Name   `json:"name"`
	Site string `json:"site"`
	// Address is the host:port where the others reach it.
	Address string `json:"address"`
	// Key is its Ed25519 public key.
	Key []byte `json:"key"`
}

// ErrNotStarted says that a job certainly never reached its host.
var ErrNotStarted = errors.New("the job was not started")

// Hub is the control host's view of its nodes, and of itself as the host Controller.
type Hub interface {
	// Peers is empty unless nodes are configured.
	Peers() []Peer
	// Listen calls heard, which must not block, for every heartbeat until ctx ends.
	Listen(ctx context.Context, heard func(Heartbeat))
	// Alive reports whether a host has been heard from in the last few seconds.
	Alive(host Name) bool
	// Carry runs a job to its end, and cancels it with ctx. It fails within seconds if
	// the host dies. pace is used if the job is Paced. An empty ID or Expires is filled in.
	Carry(ctx context.Context, job Job, pace transfer.Pace) (Outcome, error)
	Probe(ctx context.Context, probe Probe) (Flow, error)
	Sample(ctx context.Context, sample Sample) (Squeeze, error)
}
