package client

// Term is one part of a priority.
type Term struct {
	Name   string  `json:"name"`
	Points float64 `json:"points"`
	// Detail gives the figures that the points come from.
	Detail string `json:"detail"`
}

// SteerAction is a way to steer repairs.
type SteerAction string

// The ways to steer repairs.
const (
	PauseRepairs  SteerAction = "pause"
	ResumeRepairs SteerAction = "resume"
	// RetryRepairs ends the back-off of failed repairs, under Path if that is set.
	RetryRepairs SteerAction = "retry"
	// BoostRepairs puts the files under Path first, with no grace period.
	BoostRepairs SteerAction = "boost"
)

// SteerRequest steers repairs. It takes effect at once, even on a running repair.
type SteerRequest struct {
	Action SteerAction `json:"action"`
	Path   Path        `json:"path,omitzero"`
}

// SteerReport says what changed, in a sentence.
type SteerReport struct {
	Message string `json:"message"`
	// Blobs counts those that were retried or boosted.
	Blobs int64 `json:"blobs"`
}

// RiskRequest with Without set asks what the loss of that store or site would take.
type RiskRequest struct {
	Without string `json:"without,omitzero"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitzero"`
}

// RiskReport is the expected loss per year, and what it rests on.
type RiskReport struct {
	Rules       []RuleRisk  `json:"rules"`
	Stores      []StoreRisk `json:"stores"`
	Assumptions []string    `json:"assumptions"`
	// Without answers a request that names a store or site.
	Without *Loss `json:"without,omitzero"`
}

// RuleRisk is the expected loss among the live files of one rule.
type RuleRisk struct {
	Rule         string  `json:"rule"`
	Files        int64   `json:"files"`
	Bytes        int64   `json:"bytes"`
	FilesPerYear float64 `json:"expected_files_lost_per_year"`
	BytesPerYear float64 `json:"expected_bytes_lost_per_year"`
	// CostPerYear weighs the files by the rule's value, and by whether they are derivable.
	CostPerYear float64 `json:"expected_cost_per_year"`
}

// StoreRisk is what gems has learnt about a store.
type StoreRisk struct {
	Name string `json:"name"`
	Site string `json:"site"`
	// LossesPerYear is how often it is expected to lose a given copy.
	LossesPerYear float64 `json:"losses_per_year"`
	Outages       int     `json:"outages"`
	DamagedBytes  int64   `json:"damaged_bytes"`
	// GraceSeconds is how long an outage of it is waited out.
	GraceSeconds float64 `json:"grace_seconds"`
}

// Loss is what losing some stores for good would do to the live files.
type Loss struct {
	Stores []string `json:"stores"`
	// Files and Bytes would have no good copy left. DegradedFiles would survive below their rule.
	Files         int64 `json:"files"`
	Bytes         int64 `json:"bytes"`
	DegradedFiles int64 `json:"degraded_files"`
	// Paths is a page of the files that would be lost. Next is empty on the last.
	Paths []Path `json:"paths"`
	Next  string `json:"next,omitzero"`
}

// NotifyReport says how a test message fared on each channel.
type NotifyReport struct {
	Channels []Delivery `json:"channels"`
}

// Delivery is one try to reach a person. Channel never holds a secret.
type Delivery struct {
	Channel string `json:"channel"`
	Error   string `json:"error,omitzero"`
}

// Snapshot is an archive in outline, for the simulator to start from.
type Snapshot struct {
	Stores  []SnapshotStore `json:"stores"`
	Rules   []SnapshotRule  `json:"rules"`
	Batches []SnapshotBatch `json:"batches"`
	// Bandwidth is the cap on repairs, or else the speed that they last reached, or zero.
	Bandwidth int64 `json:"bandwidth"`
	// Blobs counts the packs and segments that hold the files.
	Blobs int64 `json:"blobs"`
}

// SnapshotStore is a store in a Snapshot. LimitBytes is -1 where none is known.
type SnapshotStore struct {
	Name         string  `json:"name"`
	Site         string  `json:"site"`
	LimitBytes   int64   `json:"limit_bytes"`
	GraceSeconds float64 `json:"grace_seconds"`
	Reachable    bool    `json:"reachable"`
}

// SnapshotRule is a rule, with the count that some files were given in its place.
type SnapshotRule struct {
	Name      string   `json:"name"`
	Copies    int      `json:"copies"`
	MinCopies int      `json:"min_copies"`
	Sites     int      `json:"sites"`
	Stores    []string `json:"stores"`
	Derivable bool     `json:"derivable"`
	Value     float64  `json:"value"`
}

// SnapshotBatch is live files of about one size, under one rule, with good copies on the same stores.
type SnapshotBatch struct {
	Rule    string   `json:"rule"`
	Holders []string `json:"holders"`
	Files   int64    `json:"files"`
	Bytes   int64    `json:"bytes"`
}
