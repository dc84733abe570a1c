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

// AuditRequest lists every store, or one, and with Verify rereads every copy
// there. Priced stores are reread in full only when named, or with Priced set.
type AuditRequest struct {
	Verify bool   `json:"verify,omitzero"`
	Store  string `json:"store,omitzero"`
	Priced bool   `json:"priced,omitzero"`
}

// Findings count copies.
type Findings struct {
	Missing int64 `json:"missing"`
	Corrupt int64 `json:"corrupt"`
	Unknown int64 `json:"unknown"`
	// Unreachable copies could not be asked for, or could not be read.
	Unreachable   int64 `json:"unreachable"`
	Checked       int64 `json:"checked"`
	VerifiedBytes int64 `json:"verified_bytes"`
}

// AuditReport has the totals and each store's part.
type AuditReport struct {
	Findings
	Health
	Stores []StoreAudit `json:"stores"`
	// RemoteBytes is the part of VerifiedBytes that the stores hashed themselves.
	RemoteBytes int64 `json:"remote_bytes,omitzero"`
	// RestoredFiles were evicted, and are stored again because a host program that
	// makes them has changed. Stranded names those that it no longer makes.
	RestoredFiles int64       `json:"restored_files,omitzero"`
	Stranded      []FileError `json:"stranded,omitempty"`
}

// StoreAudit is what an audit found on one store.
type StoreAudit struct {
	Name string `json:"name"`
	Findings
	// Error says why the store is unreachable.
	Error string `json:"error,omitzero"`
	// RemoteBytes is the part of VerifiedBytes that the store hashed itself.
	RemoteBytes int64 `json:"remote_bytes,omitzero"`
	// FalseHashes says that it was caught giving a false one, and is not asked any more.
	FalseHashes bool `json:"false_hashes,omitzero"`
	// Cold copies count, but cannot be read until they are restored.
	Cold int64 `json:"cold,omitzero"`
	// Sampled says that only a budget's worth was reread.
	Sampled bool `json:"sampled,omitzero"`
	// UnknownNames holds the first few unknown objects.
	UnknownNames []Path `json:"unknown_names,omitempty"`
}

// RepairRequest with Now set skips grace periods and back-off. Limit, if not
// zero, stops starting copies once that many bytes are under way.
type RepairRequest struct {
	Now   bool  `json:"now,omitzero"`
	Limit int64 `json:"limit,omitzero"`
}

// RepairReport says what a repair did and what is left.
type RepairReport struct {
	// CopiedBytes counts data blobs written.
	CopiedBytes int64 `json:"copied_bytes"`
	// Copies counts blobs and journal entries written, and Failures tries that failed.
	Copies   int64 `json:"copies"`
	Failures int64 `json:"failures"`
	// RebuiltFiles had lost every copy, and were made again from their recipes.
	RebuiltFiles int64       `json:"rebuilt_files,omitzero"`
	NotRebuilt   []FileError `json:"not_rebuilt,omitempty"`
	Health
	Remaining []Problem `json:"remaining,omitempty"`
}

// GCRequest with Yes set lifts the cap on trimming, and no other guard.
type GCRequest struct {
	DryRun bool `json:"dry_run,omitzero"`
	Yes    bool `json:"yes,omitzero"`
}

// GCReport says what gc did, or in a dry run would do.
type GCReport struct {
	// FreedBytes is the data deleted less the data that rewritten packs added.
	FreedBytes       int64 `json:"freed_bytes"`
	ExpiredFiles     int64 `json:"expired_files"`
	DeletedCopies    int64 `json:"deleted_copies"`
	TrimmedCopies    int64 `json:"trimmed_copies"`
	RewrittenPacks   int64 `json:"rewritten_packs"`
	CompactedEntries int64 `json:"compacted_entries"`
	AbandonedUploads int64 `json:"abandoned_uploads"`
	// Plan has a sentence for each kind of trim, with its reason.
	Plan []string `json:"plan,omitempty"`
	// Capped says that nothing was trimmed because the plan passes the cap, and by how much.
	Capped string `json:"capped,omitzero"`
	// Waiting names what is left for a later pass, and why.
	Waiting []string `json:"waiting,omitempty"`
}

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

// RecoverReport says what the stores gave back.
type RecoverReport struct {
	Entries int64 `json:"entries"`
	Epoch   int64 `json:"epoch"`
	Health
	// Unread stores could not be asked. Nothing is deleted until they are read or forgotten.
	Unread []string `json:"unread_stores,omitempty"`
	// Damaged names the journal entries that had to be refused, with the cause.
	Damaged []string `json:"damaged_entries,omitempty"`
	// Lost lists files whose bytes were not found, up to MaxBatch.
	Lost  []Path   `json:"lost,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// TakeOverReport names the controllers whose claims were cleared.
type TakeOverReport struct {
	Cleared []string `json:"cleared"`
}

// UsageRequest chooses the folder whose children Usage lists.
type UsageRequest struct {
	Path Path `json:"path"`
}

// Usage says what takes the space.
type Usage struct {
	Stores  []StoreUsage `json:"stores"`
	Rules   []UsageRow   `json:"rules"`
	Folders []UsageRow   `json:"folders"`
}

// StoreUsage splits the bytes on a store. The five parts add up to UsedBytes.
type StoreUsage struct {
	Name      string `json:"name"`
	UsedBytes int64  `json:"used_bytes"`
	LiveBytes int64  `json:"live_bytes"`
	// TrashBytes are held only for the trash and for earlier versions.
	TrashBytes   int64 `json:"trash_bytes"`
	SurplusBytes int64 `json:"surplus_bytes"`
	// ReclaimableBytes belong to no file any more, or to trash that has expired.
	ReclaimableBytes int64 `json:"reclaimable_bytes"`
	JournalBytes     int64 `json:"journal_bytes"`
	// RoomBytes is -1 where there is no known limit.
	RoomBytes    int64 `json:"room_bytes"`
	GrowthPerDay int64 `json:"growth_bytes_per_day"`
	// DaysLeft is nil where the store has no limit or is not growing.
	DaysLeft *float64 `json:"days_left"`
}

// UsageRow sums the sizes of the files under one rule or in one folder, each counted once.
type UsageRow struct {
	Name      Path  `json:"name"`
	Files     int64 `json:"files"`
	LiveBytes int64 `json:"live_bytes"`
	// TrashBytes covers the trash and earlier versions, until they expire and
	// become ReclaimableBytes.
	TrashBytes       int64 `json:"trash_bytes"`
	ReclaimableBytes int64 `json:"reclaimable_bytes"`
	// SurplusBytes counts the copies of live files that no rule needs.
	SurplusBytes int64 `json:"surplus_bytes"`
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
