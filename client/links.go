package client

import (
	"context"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

// LinkService shows what is known of the links between hosts.
type LinkService interface {
	Links(ctx context.Context) (LinkMap, error)
	// ProbeLinks first measures every idle link, priced ones too.
	ProbeLinks(ctx context.Context, progress ProgressFunc) (LinkMap, error)
}

// Measure is a weighted estimate and its variability.
type Measure struct {
	Mean      float64   `json:"mean"`
	Deviation float64   `json:"deviation"`
	Measured  time.Time `json:"measured"`
}

// LinkMap is the hosts and the links between them. Speeds are in bytes a second.
type LinkMap struct {
	Hosts []LinkHost `json:"hosts"`
	// Links has those that have been measured, have carried data or have failed.
	Links []Link `json:"links"`
	// Trunks are the limits that all the links from one site to another share.
	Trunks []Link `json:"trunks"`
	// LRO is how many times faster copying is within a site than between sites.
	LRO float64 `json:"lro"`
	// ProbedBytes of the ProbeBudget have been used in the current day.
	ProbedBytes int64 `json:"probed_bytes"`
	ProbeBudget int64 `json:"probe_budget"`
	// StreamedBytes is the data that gemsd has copied without nodes since it started.
	StreamedBytes int64    `json:"streamed_bytes"`
	Notes         []string `json:"notes"`
}

// LinkHost is a node, or the control host. What has not been measured is nil.
type LinkHost struct {
	Name  string    `json:"name"`
	Site  string    `json:"site"`
	State NodeState `json:"state"`
	Disk  *Measure  `json:"disk,omitzero"`
	// Load is the share of its processors that is busy.
	Load       *Measure `json:"load,omitzero"`
	FreeMemory *Measure `json:"free_memory,omitzero"`
	// Uplink and Downlink are the limits that its links to and from other sites share.
	Uplink   *Measure `json:"uplink,omitzero"`
	Downlink *Measure `json:"downlink,omitzero"`
	// ReceivedBytes came to it over routes since gemsd started.
	ReceivedBytes int64 `json:"received_bytes"`
}

// Link is one direction between two hosts or sites.
type Link struct {
	From  string   `json:"from"`
	To    string   `json:"to"`
	Speed *Measure `json:"speed,omitzero"`
	// Egress is its price per GB.
	Egress float64 `json:"egress"`
	// Down says that it has failed, and is left out of routes until it passes a check.
	Down bool `json:"down"`
}

// Links implements Service.
func (r *Remote) Links(ctx context.Context) (LinkMap, error) {
	return callRemote[LinkMap](ctx, r, "Links", wire.None{}, NoProgress)
}

// ProbeLinks implements Service.
func (r *Remote) ProbeLinks(ctx context.Context, progress ProgressFunc) (LinkMap, error) {
	return callRemote[LinkMap](ctx, r, "ProbeLinks", wire.None{}, progress)
}
