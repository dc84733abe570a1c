package client

import (
	"context"
	"time"

	"github.com/gems-archive/gems/internal/wire"
)

// NodeService adds and revokes nodes.
type NodeService interface {
	// AddNode invites a node. Its token is shown only in this reply.
	AddNode(ctx context.Context, req AddNodeRequest) (NodeInvitation, error)
	// Nodes lists the nodes, revoked ones too.
	Nodes(ctx context.Context) (NodeList, error)
	// RevokeNode shuts a node out, or withdraws its invitation.
	RevokeNode(ctx context.Context, req RevokeNodeRequest) (Node, error)
}

// Limits on nodes.
const (
	MaxNodes = 1000
	// DefaultJoinTime and MaxJoinTime are how long a token stays good.
	DefaultJoinTime = time.Hour
	MaxJoinTime     = 30 * 24 * time.Hour
)

// AddNodeRequest invites a node.
type AddNodeRequest struct {
	Name string `json:"name"`
	// Site may be empty if a store of the configuration is on that node.
	Site string `json:"site,omitzero"`
	// Expires is zero for DefaultJoinTime from now.
	Expires time.Time `json:"expires,omitzero"`
}

// NodeInvitation is what `gemsnode join` needs.
type NodeInvitation struct {
	Name    string    `json:"name"`
	Site    string    `json:"site"`
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// RevokeNodeRequest names a node.
type RevokeNodeRequest struct {
	Name string `json:"name"`
}

// NodeState is a node's standing.
type NodeState string

// The states. Only gemsd can tell up from down, so without it a member is joined.
const (
	NodeInvited NodeState = "invited"
	NodeExpired NodeState = "expired"
	NodeJoined  NodeState = "joined"
	NodeUp      NodeState = "up"
	NodeDown    NodeState = "down"
	NodeRevoked NodeState = "revoked"
)

// Node describes a gemsnode.
type Node struct {
	Name    string    `json:"name"`
	Site    string    `json:"site"`
	State   NodeState `json:"state"`
	Address string    `json:"address,omitzero"`
	// Changed is when it was invited, joined or was revoked.
	Changed time.Time `json:"changed"`
	// Store is the configured store that is its folder, if any.
	Store string `json:"store,omitzero"`
	// Reaches names the stores that a node which is up can read and write by itself.
	Reaches []string `json:"reaches"`
	// Bandwidth is its owner's cap in bytes a second, if it is up and has one.
	Bandwidth int64 `json:"bandwidth,omitzero"`
}

// NodeList is the nodes in order of name.
type NodeList struct {
	Nodes []Node   `json:"nodes"`
	Notes []string `json:"notes"`
}

// AddNode implements Service.
func (r *Remote) AddNode(ctx context.Context, req AddNodeRequest) (NodeInvitation, error) {
	return callRemote[NodeInvitation](ctx, r, "AddNode", req, NoProgress)
}

// Nodes implements Service.
func (r *Remote) Nodes(ctx context.Context) (NodeList, error) {
	return callRemote[NodeList](ctx, r, "Nodes", wire.None{}, NoProgress)
}

// RevokeNode implements Service.
func (r *Remote) RevokeNode(ctx context.Context, req RevokeNodeRequest) (Node, error) {
	return callRemote[Node](ctx, r, "RevokeNode", req, NoProgress)
}
