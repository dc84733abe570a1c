// Package mirror keeps copies of streams on nodes, and sends each reader to the nearest.
//
// An Origin, in gemsd, signs readers' tickets and answers nodes. A Holder, on a node, keeps
// a sparse copy of each stream that it is asked for, pulls every missing stretch once however
// many wait for it, and serves the holders of tickets. A mirror is such a copy that always
// follows the stream, is synced, and keeps whatever gemsd has not sealed.
package mirror

import (
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/wire"
)

// Prefix starts the paths, on the nodes' port, that an Origin answers.
const Prefix = "/streams/"

const (
	// ticketLife bounds how long a reader whose rights have ended gets records from a node that hears gemsd.
	ticketLife = 15 * time.Second
	// ticketLimit bounds it on a node that does not, and so has no new records.
	ticketLimit = 10 * time.Minute
	// stall is how long gemsd may send a node no byte before it counts as gone.
	stall = 3 * time.Second
	// maxAsk bounds a request.
	maxAsk = 4 << 20
)

// codeDiverged says that a copy has a record which the stream does not.
const codeDiverged client.Code = "diverged"

// ticket admits its holder to one stream on one node.
type ticket struct {
	Node   mesh.Name `json:"node"`
	Stream facts     `json:"stream"`
	// Expires is put off, until Limit at most, for as long as the node does not hear from gemsd.
	Expires time.Time `json:"expires"`
	Limit   time.Time `json:"limit"`
}

// Purpose implements mesh.Signable.
func (ticket) Purpose() string { return "stream ticket" }

// admits takes the time, and when gemsd was last heard, by gemsd's clock.
func (t ticket) admits(now, heard time.Time) bool {
	return heard.Before(t.Expires) && now.Before(t.Limit)
}

// facts are what gemsd has said of a stream.
type facts struct {
	Name   client.Path         `json:"name"`
	ID     string              `json:"id"`
	Format client.StreamFormat `json:"format"`
	// Boot tells one run of gemsd from the next. Between two, the live log may have been lost.
	Boot    string `json:"boot"`
	Records int64  `json:"records"`
	// Sealed is the position of the first record that is in no file yet.
	Sealed int64 `json:"sealed"`
	Closed bool  `json:"closed,omitzero"`
}

// claim names a node's copy, and its newest record. Only the same record has the same position and time.
type claim struct {
	Name   client.Path
	ID     string
	Boot   string
	Newest *stamp
}

type stamp struct {
	Position int64
	Time     time.Time
}

// route is one kind of call from a node. The answer is frames of Answer, and then a wire.Result.
type route[Ask, Answer any] string

const (
	pullRoute   route[pullAsk, pulled] = "pull"
	fileRoute   route[fileAsk, []byte] = "file"
	reportRoute route[report, orders]  = "report"
)

// path has the layout in it, so that another release finds nothing there.
func (r route[Ask, Answer]) path() string {
	return Prefix + string(r) + "/" + wire.Protocol(*new(Ask), *new(Answer))
}

// pullAsk asks for the records from a position on, and up to another at least.
type pullAsk struct {
	claim
	From, Until int64
}

// pulled is records, or else the stream's state. The state comes first, last, and with every heartbeat.
type pulled struct {
	Batch   client.Batch
	Stream  *facts
	Settled stamp
}

type fileAsk struct {
	claim
	File client.RecordFile
}

// report is a node's state, which it sends every second.
type report struct {
	// Space is its owner's limit for streams.
	Space    int64
	Holdings []holding
	SetAside []SetAside
}

type holding struct {
	claim
	// Following says that the node pulls the whole stream in any case, and has it from the position From on.
	Following bool
	From      int64
	// Synced is the position up to which it has synced all that is unsealed.
	Synced  int64
	Readers int
	Trouble string
}

// orders answer a report.
type orders struct {
	// Mirror lists the streams that the node must mirror, and Keep the others that it may go on holding.
	Mirror, Keep []facts
	// Drop and Diverged list IDs. What gemsd had not sealed of the latter may exist nowhere else.
	Drop, Diverged []string
}
