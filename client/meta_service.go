package client

import "context"

// MetaService finds files by their metadata, and changes it.
type MetaService interface {
	// Match returns one page of the live files and links for which an expression
	// holds, in byte order of their paths. A page other than the last may be empty.
	Match(ctx context.Context, req MatchRequest) (MatchPage, error)
	// GetMeta returns the metadata of a file or folder.
	GetMeta(ctx context.Context, req GetMetaRequest) (Meta, error)
	// MetaKeys lists the keys in use, in order, up to MaxBatch of them.
	MetaKeys(ctx context.Context) ([]string, error)
	// SetMeta changes metadata. If any change is refused, none is made.
	SetMeta(ctx context.Context, req SetMetaRequest) (SetMetaReport, error)
}

// MatchRequest searches at and below Path.
type MatchRequest struct {
	Expr string `json:"expr"`
	Path Path   `json:"path,omitzero"`
	// Zone names the time zone of the expression's dates, if it is not the host's.
	Zone string `json:"zone,omitzero"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitzero"`
	// Limit defaults to MaxBatch.
	Limit int `json:"limit,omitzero"`
}

// MatchPage is one page of a search. Next is empty on the last.
type MatchPage struct {
	Files []File `json:"files"`
	Next  string `json:"next,omitzero"`
	// Notes, on the first page, point out where the expression may not mean what was intended.
	Notes []string `json:"notes,omitempty"`
}

// GetMetaRequest names a live file or folder.
type GetMetaRequest struct {
	Path Path `json:"path"`
}

// MetaChange sets and unsets keys at one path. On a folder it reaches all below
// that lacks the key or has the folder's old value.
type MetaChange struct {
	Path  Path     `json:"path"`
	Set   Meta     `json:"set,omitzero"`
	Unset []string `json:"unset,omitempty"`
}

// SetMetaRequest has up to MaxBatch changes, each at a different path.
type SetMetaRequest struct {
	Changes []MetaChange `json:"changes"`
	// Override makes a folder's change reach the files that have values of their own.
	Override bool `json:"override,omitzero"`
	DryRun   bool `json:"dry_run,omitzero"`
}

// SetMetaReport counts the files and folders whose metadata changed.
type SetMetaReport struct {
	Files   int64 `json:"files"`
	Folders int64 `json:"folders"`
	// KeptFiles have a value of their own, which a folder's change left alone.
	KeptFiles int64 `json:"kept_files"`
	// Refused names up to MaxBatch paths that cannot take their change. Then nothing was changed.
	Refused []FileError `json:"refused,omitempty"`
}
