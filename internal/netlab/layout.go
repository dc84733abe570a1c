//go:build linux

package netlab

import (
	"cmp"
	"fmt"
	"slices"
)

// Rate is bytes a second on the wire, headers included.
type Rate float64

// Rates.
const (
	MB Rate = 1e6
	// Unshaped is as fast as the processors allow.
	Unshaped Rate = 0
	// Cut drops every packet.
	Cut Rate = -1
)

// Payload is what TCP can carry of a rate: a full Ethernet frame has 66 bytes of headers.
func (r Rate) Payload() float64 { return float64(r) * 1448 / 1514 }

// Control is the control host, and the site where it stands alone.
const Control = "control"

// Layout describes a network. The control host's site is always added.
type Layout struct {
	Sites []Site
	Links []Link
	// Rest is the rate between sites with no Link, the control host's too.
	Rest Rate
}

// Site is some hosts, called NAME1, NAME2 and so on.
type Site struct {
	Name string
	// The first Stores of its Nodes serve a store with the node's name.
	Nodes, Stores int
	// Uplink caps all that leaves the site. NodeCap caps each host's traffic with
	// other sites, and Local that with its own, in each direction.
	Uplink, NodeCap, Local Rate
	// SharedFiles has every node mount the stores of all the site's nodes.
	SharedFiles bool
	// Garbled puts a proxy before each node's port, for Cluster.Garble.
	Garbled bool
	// Egress is the price of a GB that leaves, and NodePrice that of a node for an hour.
	Egress, NodePrice float64
}

// Link joins two sites, with this rate in each direction.
type Link struct {
	A, B string
	Rate Rate
}

// Host names the site's host with this index, counted from zero.
func (s Site) Host(i int) string {
	if s.Name == Control {
		return Control
	}
	return fmt.Sprint(s.Name, i+1)
}

// Between is the rate from one site to another.
func (l Layout) Between(from, to string) Rate {
	if i := slices.IndexFunc(l.Links, func(k Link) bool { return k.A == from && k.B == to || k.A == to && k.B == from }); i >= 0 {
		return l.Links[i].Rate
	}
	return l.Rest
}

// shaping returns the tc commands that add or change a class, with a tenth of a second of queue.
func shaping(verb, device string, class int, rate Rate) []string {
	speed := cmp.Or(max(rate, 0), 4000*MB)
	queue := min(max(speed/10, 128<<10), 16<<20)
	if rate == Cut {
		queue = 1
	}
	burst := min(max(speed/200, 16<<10), 1<<20)
	return []string{
		fmt.Sprintf("class %s dev %s parent 1: classid 1:%x htb rate %.0fbps burst %.0f cburst %.0[5]f quantum 65536", verb, device, class, speed, burst),
		fmt.Sprintf("qdisc %s dev %s parent 1:%x handle %x: bfifo limit %.0f", verb, device, class, class+0x100, queue),
	}
}
