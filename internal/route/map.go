// Package route decides which way a blob goes between stores, and what that
// takes in time and money. It does no I/O and reads no clock. The model is that
// of Tudoran, Costan and Antoniu's OverFlow.
//
// Rates are in bytes a second, and zero means unknown or unlimited. Egress is
// money per GB (10⁹ bytes).
package route

import "github.com/gems-archive/gems/internal/mesh"

// Map is all that is known of the network.
type Map struct {
	// Sites that are not listed are free.
	Sites []Site
	// Hosts are those that are alive.
	Hosts  []Host
	Stores []Store
	// Links that are not listed are guessed from those that are.
	Links []Link
	// Trunks are the limits that the links between two sites have been seen to share.
	Trunks []Trunk
}

// Site has the prices of leaving it, and of one of its nodes for an hour.
type Site struct {
	Name              string
	Egress, NodePrice float64
}

// Host is a node or the control host.
type Host struct {
	Name mesh.Name
	Site string
	// Bandwidth is its owner's cap.
	Bandwidth float64
	// Uplink and Downlink are the limits that its links to and from other sites have been seen to share.
	Uplink, Downlink float64
	// Disk is the speed of its own folder.
	Disk float64
	// Load is the share of its processors that is busy.
	Load       float64
	FreeMemory int64
}

// Store is a source or a target. Egress is paid on every byte read from it.
type Store struct {
	ID     mesh.StoreID
	Site   string
	Egress float64
	// Access lists the hosts that reach it without another host's help.
	Access []Access
}

// Access is one host's way to a store.
type Access struct {
	Host mesh.Name
	// Own and Mounted are as in mesh.Reach.
	Own, Mounted bool
	Read, Write  float64
}

// Link is one direction between two hosts.
type Link struct {
	From, To mesh.Name
	Rate     Estimate
	// Down keeps routes off it.
	Down bool
}

// Trunk limits all the traffic from one site to another.
type Trunk struct {
	From, To string
	Rate     float64
}
