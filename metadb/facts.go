package metadb

import (
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/journal"
)

// Facts is what the catalog knows about the archive as a whole.
type Facts struct {
	// Archive is empty until init or recover has run.
	Archive string `json:"archive"`
	// Catalog tells this catalog from others of the same archive.
	Catalog string `json:"catalog"`
	// Last is the latest version that this catalog has used.
	Last     journal.Version `json:"last"`
	LastFile client.FileID   `json:"last_file"`

	// SetupEntry is the entry that the Setup came from.
	SetupEntry BlobID `json:"setup_entry,omitzero"`
	// Forgotten holds the ids of stores that were given up or replaced.
	Forgotten []string `json:"forgotten,omitempty"`
	// Seals is as in journal.Setup.
	Seals map[string]string `json:"seals,omitempty"`
	// RuledBy is a digest of the patterns that gave the files their rules.
	RuledBy string `json:"ruled_by,omitzero"`
	// InheritRules lets the journal's rules stand in for a configuration with none.
	InheritRules bool `json:"inherit_rules,omitzero"`

	// Behind says why nothing may change until recover has run.
	Behind string `json:"behind,omitzero"`
	// Unreconciled says that entries from the stores were applied, and may have left two files at one path.
	Unreconciled bool `json:"unreconciled,omitzero"`
	// UnknownRecord names a type of record that this release met and cannot read.
	UnknownRecord string `json:"unknown_record,omitzero"`
	// Rivals are the other controllers whose claims were last seen.
	Rivals []string `json:"rivals,omitempty"`
	// RivalsFormer says that reading the unread stores will clear all those claims.
	RivalsFormer bool `json:"rivals_former,omitzero"`
	// Moving is the mv that is under way, or was interrupted.
	Moving client.MoveRequest `json:"moving,omitzero"`
	// Runs has the last time that each scheduled job finished.
	Runs map[string]time.Time `json:"runs,omitempty"`
	// RepairPaused stops every repair until an operator resumes them.
	RepairPaused bool `json:"repair_paused,omitzero"`
	// Throughput is the bytes a second that repairs last reached.
	Throughput int64 `json:"throughput,omitzero"`
	// LastPut has the last time that files were offered under each rule that expects that.
	LastPut map[string]time.Time `json:"last_put,omitempty"`
	// Alerts has the causes that a person has been told of, until they clear.
	Alerts map[string]Alert `json:"alerts,omitempty"`
	// Pools has the last look at each pool.
	Pools map[string]PoolLook `json:"pools,omitempty"`
	// Probing is what has been used of nodes.probe_budget.
	Probing Probing `json:"probing,omitzero"`
	// GCNote is what stopped the last gc, if a person has to know.
	GCNote string `json:"gc_note,omitzero"`
}

// Alert is a cause that a person has been told of.
type Alert struct {
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	Sent    time.Time `json:"sent"`
}

// Facts returns the facts.
func (r *Reader) Facts() Facts { return decode[Facts](r, scalar[string](r, `SELECT value FROM facts`)) }

// Seals is Facts().Seals, without decoding the rest.
func (r *Reader) Seals() map[string]string {
	return decode[map[string]string](r, scalar[string](r, `SELECT coalesce(json_extract(CAST(value AS TEXT), '$.seals'), '{}') FROM facts`))
}

// Setup returns the journal's latest setup, or nil. It grows with the stores, so it is kept apart from the facts.
func (r *Reader) Setup() *journal.Setup {
	return decode[*journal.Setup](r, scalar[string](r, `SELECT value FROM setup`))
}

// ChangeFacts edits the facts.
func (tx *Tx) ChangeFacts(change func(*Facts)) {
	facts := tx.Facts()
	change(&facts)
	tx.exec(`REPLACE INTO facts VALUES (1, ?)`, tx.encode(facts))
}
