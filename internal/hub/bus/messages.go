// Package bus is what gemsd and a node say to each other over NATS, and how that begins.
//
// A node opens a session on the control host's port, under mutual TLS. Every message
// is then signed, and has the session's id and the next number. So whoever runs the
// NATS servers can forge nothing and replay nothing, and a message that is lost ends
// the session, and its jobs, at the next heartbeat.
package bus

import (
	"time"

	"github.com/gems-archive/gems/internal/mesh"
)

// Paths on the control host's port.
const (
	JoinPath  = "/join"
	HelloPath = "/hello"
	// TunnelPath is upgraded to a connection with the embedded NATS server.
	TunnelPath = "/nats"
	// JoinServerName, in a handshake, asks for the one path that a new key may use.
	JoinServerName = "join.invalid"
	// Protocol changes whenever two releases could misunderstand each other.
	Protocol = 1
)

// Ahead is how many bytes a paced job asks for before it needs them, so that asking costs no round trip.
const Ahead = 4 * mesh.PieceSize

// Hello opens a session, or with a Secret joins.
type Hello struct {
	Protocol int `json:"protocol"`
	// Address may lack its host, which is then the one that the request came from.
	Address string `json:"address"`
	Secret  []byte `json:"secret,omitzero"`
}

// Welcome answers a Hello.
type Welcome struct {
	Session string      `json:"session"`
	Time    time.Time   `json:"time"`
	Roster  []mesh.Peer `json:"roster"`
	// NATS lists the outside cluster's servers. If it is empty, Pass opens the embedded one.
	NATS string `json:"nats,omitzero"`
	Pass string `json:"pass,omitzero"`
}

// Message is one of the things below. With none, it only shows that its sender is alive.
type Message struct {
	Session string    `json:"session"`
	Number  uint64    `json:"number"`
	Sent    time.Time `json:"sent"`
	// Call ties a job, a probe or a sample to what follows from it.
	Call uint64 `json:"call,omitzero"`

	// From the control host.
	Roster []mesh.Peer  `json:"roster,omitempty"`
	Job    mesh.Signed  `json:"job,omitzero"`
	Probe  mesh.Signed  `json:"probe,omitzero"`
	Sample *mesh.Sample `json:"sample,omitzero"`
	Cancel bool         `json:"cancel,omitzero"`
	// Granted is how many bytes a paced job may move in all.
	Granted int64 `json:"granted,omitzero"`

	// From a node.
	Heartbeat *mesh.Heartbeat `json:"heartbeat,omitzero"`
	// Wanted is how many bytes a paced job asks to move in all.
	Wanted int64   `json:"wanted,omitzero"`
	Result *Result `json:"result,omitzero"`
}

// Purpose implements mesh.Signable.
func (Message) Purpose() string { return "message" }

// Result ends a call.
type Result struct {
	Outcome mesh.Outcome `json:"outcome,omitzero"`
	Flow    mesh.Flow    `json:"flow,omitzero"`
	Squeeze mesh.Squeeze `json:"squeeze,omitzero"`
	Error   string       `json:"error,omitzero"`
}

// Subject is where the messages of one side of a session go.
func Subject(session string, from mesh.Name) string {
	if from == mesh.Controller {
		return "gems.down." + session
	}
	return "gems.up." + session
}
