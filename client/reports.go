package client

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
	// Audit first compares the stores' listings with the catalog.
	Audit bool `json:"audit,omitzero"`
}

// RepairReport says what a repair did and what is left.
type RepairReport struct {
	// CopiedBytes counts data blobs written.
	CopiedBytes int64 `json:"copied_bytes"`
	// Copies counts blobs and journal entries written, and Failures tries that failed.
	Copies   int64 `json:"copies"`
	Failures int64 `json:"failures"`
	// JournalCopies are those among Copies that are of journal entries.
	JournalCopies int64 `json:"journal_copies,omitzero"`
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
	// Plan has a sentence for each store and reason: the trims that were made, and
	// then those that a dry run or the cap held back.
	Plan []string `json:"plan,omitempty"`
	// Capped says that nothing was trimmed because the plan passes the cap, and by how much.
	Capped string `json:"capped,omitzero"`
	// Waiting names what is left for a later pass, and why.
	Waiting []string `json:"waiting,omitempty"`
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
