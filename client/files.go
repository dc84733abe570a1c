package client

import (
	"fmt"
	"strconv"
	"time"

	"github.com/gems-archive/gems/internal/blob"
)

// Hash is a SHA-256. It is hex in JSON, and its zero value is the empty string.
type Hash = blob.Hash

// Limits of one file and one request.
const (
	MaxFileSize = 8 << 40
	// MaxBatch bounds the files in an OfferRequest, a FetchRequest or a ListPage.
	MaxBatch = 8192
)

// FileID identifies one record: a file, a version of it, a link or a folder.
type FileID int64

// AppendText implements encoding.TextAppender.
func (id FileID) AppendText(b []byte) ([]byte, error) {
	return strconv.AppendInt(b, int64(id), 16), nil
}

// MarshalText implements encoding.TextMarshaler.
func (id FileID) MarshalText() ([]byte, error) { return id.AppendText(nil) }

// Text is the id as people see and type it.
func (id FileID) Text() string { return strconv.FormatInt(int64(id), 16) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *FileID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 63)
	if err != nil {
		return fmt.Errorf("bad record id %.40q", text)
	}
	*id = FileID(n)
	return nil
}

// Kind is what a path holds.
type Kind string

// The kinds of thing that gems keeps.
const (
	KindFile   Kind = "file"
	KindLink   Kind = "link"
	KindFolder Kind = "folder"
)

// FileInfo describes a file, link or folder.
type FileInfo struct {
	Path Path `json:"path"`
	Kind Kind `json:"kind"`
	// Size and SHA256 are zero for links and folders.
	Size   int64 `json:"size"`
	SHA256 Hash  `json:"sha256"`
	// Mode holds the twelve Unix permission bits.
	Mode  uint32    `json:"mode"`
	UID   uint32    `json:"uid"`
	GID   uint32    `json:"gid"`
	MTime time.Time `json:"mtime"`
	// Target is where a link points: any bytes, escaped like a Path.
	Target Path `json:"target,omitzero"`
}

// State is how safe a file is.
type State string

// The states of a file.
const (
	// Healthy files meet their rule.
	Healthy State = "healthy"
	// Degraded files can be read, but are below their rule.
	Degraded State = "degraded"
	// Unavailable files have a part with no good copy in reach.
	Unavailable State = "unavailable"
	// Evicted files have no copies, and are rebuilt from their recipe when they are read.
	Evicted State = "evicted"
)

// Shelf is where a record stands in its life.
type Shelf string

// The shelves.
const (
	Live Shelf = ""
	// Trash holds what `rm` removed.
	Trash Shelf = "trash"
	// Version holds what `put --replace` displaced.
	Version Shelf = "version"
	// Recipes holds the records that say how files were made. No listing shows it.
	Recipes Shelf = "recipe"
)

// File is a row of a listing. A folder that exists only because something lies
// inside it has a zero ID, and only its path and kind.
type File struct {
	FileInfo
	ID     FileID    `json:"id"`
	Rule   string    `json:"rule,omitzero"`
	Copies int       `json:"copies"`
	State  State     `json:"state"`
	Added  time.Time `json:"added,omitzero"`
	Shelf  Shelf     `json:"shelf,omitzero"`
	// Retired is when it left the live shelf, and Expires when gc may remove it.
	Retired time.Time `json:"retired,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	Meta    Meta      `json:"meta,omitzero"`
	// Recipe is the one that made it, and Pinned keeps it from being evicted.
	Recipe FileID `json:"recipe,omitzero"`
	Pinned bool   `json:"pinned,omitzero"`
}

// ListRequest asks for a file, or for what a folder holds. A Path other than the
// root that holds nothing gives CodeNotFound.
type ListRequest struct {
	Path Path `json:"path"`
	// Recursive lists everything below, without rows for folders unless Folders
	// is set too. Then the folder itself comes first, if it has a record.
	Recursive bool `json:"recursive,omitzero"`
	Folders   bool `json:"folders,omitzero"`
	// Trash lists the trash, Versions live files with their earlier versions, and
	// At what was live at that time. Each is recursive; they exclude each other.
	Trash    bool      `json:"trash,omitzero"`
	Versions bool      `json:"versions,omitzero"`
	At       time.Time `json:"at,omitzero"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitzero"`
	// Limit defaults to MaxBatch.
	Limit int `json:"limit,omitzero"`
}

// ListPage is one page of a listing. Next is empty on the last.
type ListPage struct {
	Files []File `json:"files"`
	Next  string `json:"next,omitzero"`
	// TotalBytes is the size of a whole listing with Folders set, on its first page.
	TotalBytes int64 `json:"total_bytes,omitzero"`
}

// WhereRequest names a live file by Path, or any record by ID.
type WhereRequest struct {
	Path Path   `json:"path,omitzero"`
	ID   FileID `json:"id,omitzero"`
}

// Retrieval says how to get a file's bytes: concatenate its Extents.
type Retrieval struct {
	File
	Extents []Location `json:"extents"`
	// Unread says, of a file that cannot be read now, which stores have yet to be searched for it, and how.
	Unread string `json:"unread,omitzero"`
	// Rebuild is the way to try last, and for an evicted file the only one.
	Rebuild *Rebuild `json:"rebuild,omitzero"`
}

// Location is a range of a blob, and the stores that hold the blob, in the order
// to try. The extents of a file that has several are whole blobs.
type Location struct {
	Blob   Hash       `json:"blob"`
	Offset int64      `json:"offset"`
	Length int64      `json:"length"`
	Stores []CopyInfo `json:"stores"`
}

// CopyInfo is one copy of a blob.
type CopyInfo struct {
	Store string `json:"store"`
	URL   string `json:"url"`
	// State is good, corrupt, unreadable or unreachable.
	State    string    `json:"state"`
	Verified time.Time `json:"verified,omitzero"`
}

// RemoveRequest moves Path to the trash. A folder needs Recursive.
type RemoveRequest struct {
	Path      Path `json:"path"`
	Recursive bool `json:"recursive,omitzero"`
	DryRun    bool `json:"dry_run,omitzero"`
}

// UndeleteRequest restores Path and what lay below it, each as it was last removed.
type UndeleteRequest struct {
	Path Path `json:"path"`
}

// MoveRequest renames From to To, which must not exist. Earlier versions follow.
type MoveRequest struct {
	From   Path `json:"from"`
	To     Path `json:"to"`
	DryRun bool `json:"dry_run,omitzero"`
}

// ChangeReport counts what Remove, Undelete or Move did, folders left out.
type ChangeReport struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Expires is when the trash lets go of what Remove put there.
	Expires time.Time `json:"expires,omitzero"`
	// ChangedRule counts the files that Move put under another rule.
	ChangedRule int64 `json:"changed_rule,omitzero"`
	// HeldFiles counts the removed files that stay past Expires, because evicted files are made from them.
	HeldFiles int64       `json:"held_files,omitzero"`
	Failed    []FileError `json:"failed,omitempty"`
}
