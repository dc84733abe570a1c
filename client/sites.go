package client

import "context"

// RouteService moves data between sites.
type RouteService interface {
	// Estimate says what it would take to have a copy of some files at some sites.
	Estimate(ctx context.Context, req EstimateRequest) (Estimate, error)
	// Replicate makes those copies, which are then kept until they are released.
	// It refuses an impossible budget or deadline before it records anything.
	Replicate(ctx context.Context, req ReplicateRequest, progress ProgressFunc) (ReplicateReport, error)
	// Release lets gc trim the copies that only Replicate had asked for.
	Release(ctx context.Context, req ReleaseRequest) (ChangeReport, error)
}

// EstimateRequest names a file or folder, and the sites that should have it.
type EstimateRequest struct {
	Path  Path     `json:"path"`
	Sites []string `json:"sites"`
}

// Estimate is the choice of plans. Money is in the unit of the configured prices.
type Estimate struct {
	// Files and Bytes count the stored files. EvictedFiles have no bytes to send.
	Files        int64 `json:"files"`
	Bytes        int64 `json:"bytes"`
	EvictedFiles int64 `json:"evicted_files"`
	// SendBytes is what all the sites together lack and can take.
	SendBytes int64      `json:"send_bytes"`
	Sites     []SiteNeed `json:"sites"`
	// Plans go from the cheapest to the fastest, which may be the same. There is at least one.
	Plans         []Quote       `json:"plans"`
	Compression   Compression   `json:"compression"`
	Deduplication Deduplication `json:"deduplication"`
}

// SiteNeed is what one site has and lacks.
type SiteNeed struct {
	Site      string `json:"site"`
	HeldBytes int64  `json:"held_bytes"`
	SendBytes int64  `json:"send_bytes"`
	// BlockedBytes cannot go there now, and Reason says why.
	BlockedBytes int64  `json:"blocked_bytes"`
	Reason       string `json:"reason,omitzero"`
}

// Quote is the time and money of one plan.
type Quote struct {
	Tradeoff float64 `json:"tradeoff"`
	Seconds  float64 `json:"seconds"`
	Money    float64 `json:"money"`
	// Nodes counts the hosts that carry bytes, the control host included.
	Nodes      int  `json:"nodes"`
	Compressed bool `json:"compressed"`
	// Guessed says that the time rests on a link that has not been measured.
	Guessed bool         `json:"guessed"`
	Routes  []RouteBytes `json:"routes"`
}

// RouteBytes is what one route carried, or should carry.
type RouteBytes struct {
	// Route names the source store, the hosts and the target store.
	Route string `json:"route"`
	Bytes int64  `json:"bytes"`
	// WireBytes are after compression. They and Money are given for an outcome only.
	WireBytes int64   `json:"wire_bytes,omitzero"`
	Money     float64 `json:"money,omitzero"`
}

// Saving is what some means takes off the fastest plan's time and the cheapest plan's money.
type Saving struct {
	Pays         bool    `json:"pays"`
	SavedSeconds float64 `json:"saved_seconds"`
	SavedMoney   float64 `json:"saved_money"`
}

// Compression is what zstd did to a sample of the data.
type Compression struct {
	Saving `json:",inline"`
	// SampledBytes is zero if no sample could be had for free.
	SampledBytes int64 `json:"sampled_bytes"`
	// Ratio is how many times smaller the sample became, and Speed is in bytes a second.
	Ratio float64 `json:"ratio"`
	Speed float64 `json:"speed"`
}

// Deduplication is what need not be sent, summed over the sites.
type Deduplication struct {
	Saving `json:",inline"`
	// HeldBytes are at the sites already, and RepeatedBytes are stored once for several files.
	HeldBytes     int64 `json:"held_bytes"`
	RepeatedBytes int64 `json:"repeated_bytes"`
}

// ReplicateRequest adds terms to an EstimateRequest.
type ReplicateRequest struct {
	EstimateRequest `json:",inline"`
	// Tradeoff goes from 0, the cheapest plan, to 1, the fastest. Without it the plan
	// is the cheapest that meets the deadline, or the fastest within the budget, or
	// that of repair.tradeoff.
	Tradeoff *float64 `json:"tradeoff,omitzero"`
	Budget   *float64 `json:"budget,omitzero"`
	// DeadlineSeconds is zero for no deadline.
	DeadlineSeconds float64 `json:"deadline_seconds,omitzero"`
}

// ReplicateReport sets the outcome beside the estimate.
type ReplicateReport struct {
	Files        int64   `json:"files"`
	Bytes        int64   `json:"bytes"`
	EvictedFiles int64   `json:"evicted_files"`
	Estimate     Quote   `json:"estimate"`
	Seconds      float64 `json:"seconds"`
	Money        float64 `json:"money"`
	// CopiedBytes reached the sites, and crossed the links as WireBytes.
	CopiedBytes int64        `json:"copied_bytes"`
	WireBytes   int64        `json:"wire_bytes"`
	Routes      []RouteBytes `json:"routes"`
	// AtMost says that Money and WireBytes are upper bounds, as a node was lost before it could report.
	AtMost bool `json:"at_most,omitzero"`
	// Late says that the deadline was missed.
	Late bool `json:"late"`
	// LeftBytes did not arrive, and Left says why and what becomes of them.
	LeftBytes int64    `json:"left_bytes"`
	Left      []string `json:"left"`
}

// ReleaseRequest names the sites to release, or with none, all.
type ReleaseRequest struct {
	Path   Path     `json:"path"`
	Sites  []string `json:"sites,omitempty"`
	DryRun bool     `json:"dry_run,omitzero"`
}

// Estimate implements Service.
func (r *Remote) Estimate(ctx context.Context, req EstimateRequest) (Estimate, error) {
	return callRemote[Estimate](ctx, r, "Estimate", req, NoProgress)
}

// Replicate implements Service.
func (r *Remote) Replicate(ctx context.Context, req ReplicateRequest, progress ProgressFunc) (ReplicateReport, error) {
	return callRemote[ReplicateReport](ctx, r, "Replicate", req, progress)
}

// Release implements Service.
func (r *Remote) Release(ctx context.Context, req ReleaseRequest) (ChangeReport, error) {
	return callRemote[ChangeReport](ctx, r, "Release", req, NoProgress)
}
