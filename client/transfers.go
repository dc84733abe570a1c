package client

import "io"

// PutOptions apply to a whole put, and to the offers that go with it.
type PutOptions struct {
	// Root is the PATH that the user named, for the log.
	Root Path `json:"root"`
	// Copies, if not zero, replaces the rule's count for these files. It takes admin rights.
	Copies int `json:"copies,omitzero"`
	// FirstCopy writes exactly one copy and queues the rest.
	FirstCopy bool `json:"first_copy,omitzero"`
	// Replace lets new content displace what a path holds.
	Replace bool `json:"replace,omitzero"`
	// Checksum distrusts equal size and time.
	Checksum bool `json:"checksum,omitzero"`
	// Meta is laid over the metadata of every file and folder of the put.
	Meta Meta `json:"meta,omitzero"`
}

// Purpose is why files are offered.
type Purpose string

// The purposes of an offer.
const (
	// ToStore confirms that held files' copies exist, makes those that are
	// lacking, and records changed times and modes.
	ToStore Purpose = ""
	// ToPreview changes nothing.
	ToPreview Purpose = "preview"
	// ToCheck compares by hash and rereads the copies, except on priced stores,
	// where it confirms that they exist. It stores nothing.
	ToCheck Purpose = "check"
)

// OfferRequest describes a batch of files. SHA256 is zero unless a verdict of
// NeedHash asked for it, or the purpose is ToCheck.
type OfferRequest struct {
	PutOptions
	Purpose Purpose    `json:"purpose,omitzero"`
	Files   []FileInfo `json:"files"`
}

// Action is what the client does next with an offered file.
type Action string

// The actions.
const (
	// Send it, with Put. Links and folders are sent too, without bytes.
	Send Action = "send"
	// Held: the archive has it.
	Held Action = "held"
	// NeedHash: hash it and offer it again.
	NeedHash Action = "hash"
	// Refused: the path holds something else, or is not allowed.
	Refused Action = "refused"
)

// Verdict answers the offer of one file.
type Verdict struct {
	Action Action `json:"action"`
	// Rule governs the file. A pack holds one rule's files, so sending a batch in
	// order of rule keeps the packs full.
	Rule string `json:"rule"`
	// State is that of a Held file.
	State State `json:"state,omitzero"`
	// Reason explains Refused, and Send or a poor State under ToCheck.
	Reason string `json:"reason,omitzero"`
}

// OfferReply has one verdict for each file, in order.
type OfferReply struct {
	Verdicts     []Verdict `json:"verdicts"`
	WrittenBytes int64     `json:"written_bytes"`
}

// FitRequest gives the new bytes under each rule.
type FitRequest struct {
	PutOptions
	BytesByRule map[string]int64 `json:"bytes_by_rule"`
}

// FitReport says where they would go.
type FitReport struct {
	Fits   bool       `json:"fits"`
	Stores []StoreFit `json:"stores"`
	// Reasons name the rules that would not be met.
	Reasons []string `json:"reasons,omitempty"`
}

// StoreFit is one store's part in a put. RoomBytes is -1 where there is no known limit.
type StoreFit struct {
	Name      string `json:"name"`
	Bytes     int64  `json:"bytes"`
	RoomBytes int64  `json:"room_bytes"`
}

// Source is the stream of files that Put stores. For each, Put calls Next, reads
// up to Size bytes and calls Finish, all from one goroutine. It may call Finish
// early, to skip the rest, and may return before the stream has ended.
type Source interface {
	// Next moves to the next file, or returns io.EOF.
	Next() (FileInfo, error)
	// Read returns io.EOF at the end of the current file. That comes early if the
	// file is being abandoned; any other error ends the whole put.
	io.Reader
	Finish() (Trailer, error)
}

// ChangedWhileRead is why a put fails a file whose bytes do not have the Trailer's hash.
const ChangedWhileRead = "it changed while it was read; put it again once it is at rest"

// OtherContent is why a put without Replace fails a file whose path is taken.
const OtherContent = "the archive has other content at this path; use --replace to store it as a new version"

// Trailer is what the client learnt about a file by reading it.
type Trailer struct {
	// Abandon leaves the file out. The client reports why.
	Abandon bool `json:"abandon,omitzero"`
	// Reread, if not zero, is the hash of a second reading of a file that grew
	// meanwhile. The file is stored only if the first reading had that hash too.
	Reread Hash `json:"reread,omitzero"`
}

// PutReply counts what Put committed, folders left out.
type PutReply struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Rules counts Files by the rule that governs them.
	Rules map[string]int64 `json:"rules,omitempty"`
	// WrittenBytes counts data blobs written, once for each copy.
	WrittenBytes int64 `json:"written_bytes"`
	// DegradedFiles are stored but below their rule, for these Reasons.
	DegradedFiles int64       `json:"degraded_files"`
	Reasons       []string    `json:"reasons,omitempty"`
	Failed        []FileError `json:"failed,omitempty"`
	// Stopped says why the put ended early, if it did. What is counted is safe.
	Stopped string `json:"stopped,omitzero"`
}

// FetchRequest names files that have bytes.
type FetchRequest struct {
	Files []Wanted `json:"files"`
}

// Wanted is one file to fetch.
type Wanted struct {
	ID FileID `json:"id"`
	// Have lists the offsets in the file of extents that the client has already.
	Have []int64 `json:"have,omitempty"`
}

// Piece is one extent of a file, or the news that it cannot be read.
type Piece struct {
	ID FileID
	// Offset is in the file.
	Offset int64
	// Data has passed its hash check. A whole blob is aligned for direct I/O.
	Data []byte
	// Lost is the reason why there is no Data.
	Lost string
}

// Sink receives the pieces that one blob holds. It is called from several
// goroutines at once, in any order, and must not keep Data. Every wanted extent
// arrives once, with Data or as Lost.
type Sink func(pieces []Piece) error
