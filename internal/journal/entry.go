// Package journal is the format that makes stores self-describing: entries of
// typed JSON lines, from which the catalog can be rebuilt. It does no I/O.
// docs/format.md describes the format for people.
package journal

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

const (
	// Format is the version of the store layout and of entries.
	Format = 2
	// wideFormat marks an entry whose setup has over narrowStores stores. A release that knows
	// only Format would overlook the rest, and take the archive for fully read, so it has to stop.
	wideFormat, narrowStores = 3, 64
)

// Entry is what one commit changed under one rule.
type Entry struct {
	Header
	Packs    []Pack
	Files    []File
	Removals []client.FileID
	Setup    *Setup
	// Unknown names a type of record that this release cannot read.
	Unknown string
}

// LeastFormat is the oldest format whose readers understand the entry.
func (e *Entry) LeastFormat() int {
	if e.Setup != nil && len(e.Setup.Stores) > narrowStores {
		return wideFormat
	}
	return Format
}

// Header is an entry's first line.
type Header struct {
	Format  int    `json:"format"`
	Archive string `json:"archive"`
	Version
	Time time.Time `json:"time"`
	// Rule governs the entry's files and says where the entry may go. An entry
	// without one names no file, and goes everywhere.
	Rule string `json:"rule,omitzero"`
	// Replaces lists the entries that are void now, with all that those replaced.
	Replaces Spans `json:"replaces,omitempty"`
}

// File is the whole state of one file, version, link, folder or recipe. A recipe's
// path only decides its rule, and its bytes are its log.
type File struct {
	ID client.FileID `json:"id"`
	client.FileInfo
	// Copies, if not zero, replaces the rule's count.
	Copies  int          `json:"copies,omitzero"`
	Added   time.Time    `json:"added"`
	Shelf   client.Shelf `json:"shelf,omitzero"`
	Retired time.Time    `json:"retired,omitzero"`
	Extents []Extent     `json:"extents,omitempty"`
	Meta    client.Meta  `json:"meta,omitzero"`

	Made    Made `json:"made,omitzero"`
	Evicted bool `json:"evicted,omitzero"`
	Pinned  bool `json:"pinned,omitzero"`
	// Floor is the least count of copies, for the sake of evicted files that are made from this one.
	Floor int `json:"floor,omitzero"`
	// Sites each keep a copy until they are released.
	Sites  []string `json:"sites,omitempty"`
	Recipe *Recipe  `json:"recipe,omitzero"`
}

// Extent is a member of a pack or, at offset zero, a whole blob.
type Extent struct {
	Blob   blob.Hash `json:"blob"`
	Offset int64     `json:"offset"`
	Length int64     `json:"length"`
}

// Packed reports whether the extent is a member of a pack.
func (e Extent) Packed() bool { return e.Offset > 0 }

// Pack describes a pack that the entry's files use.
type Pack struct {
	Blob blob.Hash `json:"blob"`
	Size int64     `json:"size"`
	// Rules lists every rule whose files it has held, since their bytes stay in it.
	Rules []string `json:"rules"`
}

// Setup is the archive's configuration, without secrets, and its stores' identities.
type Setup struct {
	Config jsontext.Value `json:"config"`
	Stores []Store        `json:"stores"`
	// Forgotten holds the ids of stores that were given up or replaced.
	Forgotten []string `json:"forgotten,omitempty"`
	// Seals has "plain" or the key's fingerprint for each pool, under its name and
	// a slash, and the fingerprint for each encrypted store, under its id.
	Seals map[string]string `json:"seals,omitempty"`
}

// Store ties a store's name to the id in its marker.
type Store struct {
	Name     string `json:"name"`
	ID       string `json:"id"`
	Site     string `json:"site"`
	Draining bool   `json:"draining,omitzero"`
}
