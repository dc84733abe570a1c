package metadb

import "time"

// Node is a gemsnode that is invited, has joined or was revoked.
type Node struct {
	Name, Site, Address string
	// Key is set while it is a member.
	Key []byte
	// TokenHash is set while it is invited, which lasts until Expires.
	TokenHash []byte
	Expires   time.Time
	// Changed is when it was invited, joined or was revoked.
	Changed time.Time
}

// Nodes returns the nodes in order of name.
func (r *Reader) Nodes() (nodes []Node) {
	var n Node
	var expires, changed int64
	r.each(`SELECT name, site, address, key, token_hash, expires, changed FROM nodes ORDER BY name`, nil, func() {
		n.Expires, n.Changed = moment(expires), moment(changed)
		nodes = append(nodes, n)
	}, &n.Name, &n.Site, &n.Address, &n.Key, &n.TokenHash, &expires, &changed)
	return nodes
}

// SaveNode adds a node, or replaces the one of that name.
func (tx *Tx) SaveNode(n Node) {
	tx.exec(`DELETE FROM nodes WHERE name = ?`, n.Name)
	tx.exec(`INSERT INTO nodes VALUES (?, ?, ?, nullif(?, x''), nullif(?, x''), ?, ?)`,
		n.Name, n.Site, n.Address, n.Key, n.TokenHash, nanos(n.Expires), nanos(n.Changed))
}
