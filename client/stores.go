package client

import "time"

// InitReport lists the stores after Init.
type InitReport struct {
	Archive  string      `json:"archive"`
	StateDir string      `json:"state_dir"`
	Stores   []StoreInit `json:"stores"`
	// Notes are sentences about the stores that the operator should know.
	Notes []string `json:"notes,omitempty"`
}

// StoreInit is what Init did with one store. Error is why it could not mark it.
type StoreInit struct {
	Name  string `json:"name"`
	URL   string `json:"url"`
	New   bool   `json:"new"`
	Error string `json:"error,omitzero"`
	// Unreachable says why a store that was marked before does not answer now.
	Unreachable string `json:"unreachable,omitzero"`
}

// StoreAction is a change to a store's standing.
type StoreAction string

// The actions on a store.
const (
	// AdoptStore marks a blank replacement.
	AdoptStore StoreAction = "init"
	PauseStore StoreAction = "pause"
	// ResumeStore ends a pause or a drain.
	ResumeStore StoreAction = "resume"
	ForgetStore StoreAction = "forget"
)

// StoreRequest changes one store.
type StoreRequest struct {
	Action StoreAction `json:"action"`
	Name   string      `json:"name"`
	// Until ends a pause by itself.
	Until time.Time `json:"until,omitzero"`
	// DryRun and Yes belong to ForgetStore, which without Yes refuses to give up
	// the last copy of anything.
	DryRun bool `json:"dry_run,omitzero"`
	Yes    bool `json:"yes,omitzero"`
}

// StoreReport says what changed, in a sentence with the next step.
type StoreReport struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

// DrainRequest empties the named store.
type DrainRequest struct {
	Name   string `json:"name"`
	DryRun bool   `json:"dry_run,omitzero"`
}

// DrainReport with Drained set means that the store can be unplugged.
type DrainReport struct {
	Name        string   `json:"name"`
	Drained     bool     `json:"drained"`
	CopiedBytes int64    `json:"copied_bytes"`
	FreedBytes  int64    `json:"freed_bytes"`
	LeftBytes   int64    `json:"left_bytes"`
	Blockers    []string `json:"blockers,omitempty"`
}

// RebalanceRequest evens out the stores.
type RebalanceRequest struct {
	DryRun bool `json:"dry_run,omitzero"`
}

// RebalanceReport says how much left each store, or in a dry run would.
type RebalanceReport struct {
	MovedBytes int64       `json:"moved_bytes"`
	Stores     []StoreMove `json:"stores"`
}

// StoreMove is a store's used bytes before and after.
type StoreMove struct {
	Name   string `json:"name"`
	Before int64  `json:"before_bytes"`
	After  int64  `json:"after_bytes"`
}
