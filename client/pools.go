package client

import "time"

// PendingEntry is a journal entry that only volunteered stores have. Anybody may
// have written it, so it changes nothing until it is approved.
type PendingEntry struct {
	// Entry is its epoch and sequence number, as in "1-42".
	Entry  string    `json:"entry"`
	Time   time.Time `json:"time"`
	Rule   string    `json:"rule,omitzero"`
	Stores []string  `json:"stores"`
	// Files counts the records that it adds or changes, and Paths names the first few.
	Files int    `json:"files"`
	Paths []Path `json:"paths,omitempty"`
	// Removals counts the files that it removes for good.
	Removals int `json:"removals"`
	// Replaces counts the entries in force that it makes void, with all that it does not repeat of them.
	Replaces int `json:"replaces"`
}
