package client

import "time"

// Health counts live files and links. It decides exit codes 3 and 4.
type Health struct {
	Files            int64 `json:"files"`
	Bytes            int64 `json:"bytes"`
	DegradedFiles    int64 `json:"degraded_files"`
	UnavailableFiles int64 `json:"unavailable_files"`
	// EvictedFiles are among Files. Those that cannot be rebuilt now count as unavailable instead.
	EvictedFiles int64 `json:"evicted_files,omitzero"`
	EvictedBytes int64 `json:"evicted_bytes,omitzero"`
	// Incomplete says why a recovered catalog may lack files altogether, and what to do.
	Incomplete string `json:"incomplete,omitzero"`
}

// StoreState is what a store can do now.
type StoreState string

// The states of a store.
const (
	StoreOK          StoreState = "ok"
	StoreUnreachable StoreState = "unreachable"
	StoreFull        StoreState = "full"
	StorePaused      StoreState = "paused"
	StoreDraining    StoreState = "draining"
	StoreDrained     StoreState = "drained"
)

// StoreStatus describes one store.
type StoreStatus struct {
	Name  string     `json:"name"`
	URL   string     `json:"url"`
	Site  string     `json:"site"`
	State StoreState `json:"state"`
	// Reason explains a state other than ok, with the next step.
	Reason    string    `json:"reason,omitzero"`
	Since     time.Time `json:"since,omitzero"`
	UsedBytes int64     `json:"used_bytes"`
	// RoomBytes is what gems may still write. It is -1 where there is no known limit.
	RoomBytes  int64     `json:"room_bytes"`
	LastListed time.Time `json:"last_listed,omitzero"`
	// OldestVerified is when the copy that has waited longest was last read or written.
	OldestVerified time.Time `json:"oldest_verified,omitzero"`
	// Sampled stores have an egress price, and are never Overdue.
	Sampled bool `json:"sampled,omitzero"`
	Overdue bool `json:"overdue,omitzero"`
	// MonthlyCost is storage plus the egress of scheduled verification.
	MonthlyCost float64 `json:"monthly_cost"`
}

// Status answers "is my data safe?".
type Status struct {
	Health
	// Problems counts the rows that Problems would list without All.
	Problems    int           `json:"problems"`
	Stores      []StoreStatus `json:"stores"`
	MonthlyCost float64       `json:"monthly_cost"`
	// Worst holds the first few problems.
	Worst []Problem `json:"worst,omitempty"`
	// Notes are sentences about things that need a person but endanger no file.
	Notes []string `json:"notes,omitempty"`
	// SafeInSeconds is how long repairs should take to bring every file up to its
	// rule. It is nil when they cannot do that without a person.
	SafeInSeconds *float64 `json:"safe_in_seconds"`
	RepairPaused  bool     `json:"repair_paused,omitzero"`
	// Streams is left out if there are none.
	Streams StreamTotals `json:"streams,omitzero"`
	// Daemon says whether gemsd answered, and Schedule when it runs each job next.
	Daemon   bool      `json:"daemon"`
	Schedule []NextRun `json:"schedule,omitempty"`
}

// NextRun is a scheduled job.
type NextRun struct {
	Job  string    `json:"job"`
	Next time.Time `json:"next"`
}

// ProblemKind is the cause of a Problem.
type ProblemKind string

// The kinds of Problem.
const (
	// ProblemLost: no good copy is in reach.
	ProblemLost        ProblemKind = "unavailable"
	ProblemMissing     ProblemKind = "missing"
	ProblemCorrupt     ProblemKind = "corrupt"
	ProblemUnreadable  ProblemKind = "unreadable"
	ProblemUnreachable ProblemKind = "unreachable"
	// ProblemBelowRule: the copies were never made, or the rule now wants more.
	ProblemBelowRule ProblemKind = "below-rule"
	// ProblemMove: the rule is met, but a copy has to leave its store.
	ProblemMove ProblemKind = "move"
	// ProblemJournal: a store lacks journal entries.
	ProblemJournal ProblemKind = "journal"
	// ProblemRebuild: an evicted file cannot be rebuilt now.
	ProblemRebuild ProblemKind = "rebuild"
	// ProblemUnknown: a store holds objects that the catalog does not know.
	ProblemUnknown ProblemKind = "unknown"
)

// ProblemsRequest with All set lists every path and failure of each Problem, up
// to MaxBatch, and adds the unknown objects.
type ProblemsRequest struct {
	All bool `json:"all,omitzero"`
	// Explain fills in each Problem's Terms.
	Explain bool `json:"explain,omitzero"`
}

// Problem is everything that is wrong for one cause.
type Problem struct {
	Kind     ProblemKind `json:"kind"`
	Priority float64     `json:"priority"`
	Files    int64       `json:"files"`
	Bytes    int64       `json:"bytes"`
	// Reason says what is wrong and then why it waits.
	Reason string    `json:"reason"`
	Since  time.Time `json:"since,omitzero"`
	// Paths names some of the files, or the unknown objects.
	Paths []Path `json:"paths,omitempty"`
	// History holds recent failed repairs, oldest first.
	History []Attempt `json:"history,omitempty"`
	// Parked says that a repair keeps failing, and needs a person.
	Parked bool `json:"parked,omitzero"`
	// Terms add up to Priority, which is that of the most urgent part.
	Terms []Term `json:"terms,omitempty"`
}

// Attempt is a repair that failed.
type Attempt struct {
	Time  time.Time `json:"time"`
	Error string    `json:"error"`
}

// LogRequest asks for the last Limit events (100 by default) that touch Path.
type LogRequest struct {
	Path  Path `json:"path,omitzero"`
	Limit int  `json:"limit,omitzero"`
}

// Event is one line of the log.
type Event struct {
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
	// Action is a past participle: added, copied, lost, repaired, deleted and so on.
	Action string `json:"action"`
	Path   Path   `json:"path,omitzero"`
	Blob   Hash   `json:"blob,omitzero"`
	Store  string `json:"store,omitzero"`
	Reason string `json:"reason,omitzero"`
}
