package client

import (
	"context"
	"time"
)

// HistoryService tells how safe the archive has been.
type HistoryService interface {
	// History returns what gemsd sampled over the last hour, day, week, month or year.
	History(ctx context.Context, req HistoryRequest) (History, error)
}

// Period is how far back a History reaches.
type Period string

// The periods.
const (
	LastHour  Period = "hour"
	LastDay   Period = "day"
	LastWeek  Period = "week"
	LastMonth Period = "month"
	LastYear  Period = "year"
)

// HistoryRequest asks for the LastDay by default.
type HistoryRequest struct {
	Period Period `json:"period,omitzero"`
}

// History divides the time From one moment To another into equal steps, the last of which is under way.
type History struct {
	From        time.Time `json:"from"`
	To          time.Time `json:"to"`
	StepSeconds float64   `json:"step_seconds"`
	// Samples are oldest first. A step in which gemsd did not run has none.
	Samples []Sample `json:"samples"`
	// RepairBytesPerSecond is how fast repairs are copying now.
	RepairBytesPerSecond int64 `json:"repair_bytes_per_second"`
}

// Sample has the worst that was seen in one step, so a long period hides no short outage.
type Sample struct {
	Start            time.Time `json:"start"`
	DegradedFiles    int64     `json:"degraded_files"`
	UnavailableFiles int64     `json:"unavailable_files"`
	// AtRiskFiles is the most that were degraded or unavailable at one time.
	AtRiskFiles int64 `json:"at_risk_files"`
	// RepairedBytes is all the data that repairs copied in the step.
	RepairedBytes int64 `json:"repaired_bytes"`
	// UnverifiedSeconds is the longest that a copy had gone unread, on the stores that are not only sampled.
	UnverifiedSeconds int64 `json:"unverified_seconds"`
}

// History implements Service.
func (r *Remote) History(ctx context.Context, req HistoryRequest) (History, error) {
	return callRemote[History](ctx, r, "History", req, NoProgress)
}
