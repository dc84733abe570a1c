// Package desk is where a node meets the users of its machine, so that their
// bytes need not pass through the control host.
//
// A client that connects to the node's socket is told the secret of its visit,
// and nothing else. It names that visit in a call to gemsd, under its own token.
// gemsd checks its rights, and then tells the node, step by step, what to write
// and what to hand out. So the node knows no tokens, rules or catalog, and every
// hash that gemsd records is one that the node has computed.
package desk

import (
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/wire"
)

// Prefix starts the URL path of every order. Only the control host may reach it.
const Prefix = "/desk/"

const visitHeader = "Gems-Visit"

// order names a step, and fixes the types of its request and its reply.
type order[Request, Reply any] string

// path differs between releases that would misunderstand each other.
func (o order[Request, Reply]) path() string {
	return Prefix + string(o) + "/" + wire.Protocol(*new(Request), *new(Reply))
}

const (
	orderOpen  order[wire.Welcome, wire.None] = "open"
	orderNext  order[wire.None, Lot]          = "next"
	orderSeal  order[sealing, Sealed]         = "seal"
	orderKeep  order[LotID, wire.None]        = "keep"
	orderTake  order[LotID, wire.None]        = "take"
	orderDrop  order[LotID, wire.None]        = "drop"
	orderHand  order[Errand, wire.None]       = "hand"
	orderClose order[wire.None, wire.None]    = "close"
)

// LotID numbers the blobs that a visit has in the node's memory, from 1.
type LotID int64

// Lot is the next part of what a client has sent. It is zero if nothing came for a while.
type Lot struct {
	// ID is zero if there are no bytes.
	ID   LotID
	Rule string
	// Segment is the length of a lot that is part of a large file.
	Segment int64
	// Large ends the file that is made of the segments since the last one.
	Large *File
	// Small has the files of a pack, and those that have no bytes.
	Small []File
	Last  bool
}

// File is what a client said of a file, with the SHA256 of the bytes that it sent.
type File struct {
	client.FileInfo
	client.Trailer
}

type sealing struct {
	Lot LotID
	// Members lists the content that stays in a pack.
	Members []blob.Hash
}

// Sealed is a finished blob. Its Hash is zero if nothing was left of the pack.
type Sealed struct {
	Hash    blob.Hash
	Size    int64
	Members []blob.Member
}

// Errand has the node read a blob from its store, check it and send it to the client.
type Errand struct {
	Blob blob.Hash
	Size int64
	// Members are in order. With none, the whole blob is wanted.
	Members []blob.Member
	// Pieces has the files that want the bytes at each offset of the blob.
	Pieces map[int64][]Piece
}

// Piece is a place in a file.
type Piece struct {
	File   client.FileID
	Offset int64
}
