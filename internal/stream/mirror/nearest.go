package mirror

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/mesh"
)

const (
	// nearNodes is how many of its own site's nodes a reader is given: one to serve, and one to stand by.
	nearNodes  = 2
	maxHosts   = 12
	maxBeacons = 32
)

// Hosts orders the hosts for a reader, whose rights have been checked, of a stream from a place.
func (o *Origin) Hosts(s client.Stream, start client.Cursor, req client.StreamHostsRequest) (client.StreamHosts, error) {
	cfg, peers := o.control.Config(), o.control.Peers()
	found := client.StreamHosts{Start: start, Records: s.Records, Site: req.Site}
	known := req.Site == "" || req.Site == cfg.Site || slices.ContainsFunc(peers, func(p mesh.Peer) bool { return p.Site == req.Site })
	for _, store := range cfg.Stores {
		known = known || store.Site == req.Site
	}
	if !known {
		return found, client.Errorf(client.CodeUsage, "no node or store is at site %.80q; check its spelling, or leave it out", req.Site)
	}
	fit := o.candidates(s, peers)
	if req.Site == "" {
		var sure bool
		if found.Site, sure = siteOf(req.Networks, peers); !sure {
			found.Site, found.Beacons = cfg.Site, beacons(peers, fit)
		}
	}

	var near, mirrors []candidate
	for _, c := range fit {
		// A view sends less than the stream, so it runs on a node only if that costs no more.
		spares := isWhole(req.Subscribe.View) || c.held.Following && c.held.From <= start.Position
		if c.up && c.Site == found.Site && c.Site != cfg.Site && spares && len(near) < nearNodes {
			near = append(near, c)
		} else if c.mirror {
			mirrors = append(mirrors, c)
		}
	}
	slices.SortStableFunc(mirrors, func(a, b candidate) int {
		return cmp.Or(trueFirst(a.up, b.up), trueFirst(a.Site == found.Site, b.Site == found.Site))
	})
	for _, c := range slices.Concat(near, mirrors)[:min(len(near)+len(mirrors), maxHosts-1)] {
		host, err := o.admit(c.Peer, s, req.Expires)
		if err != nil {
			return found, err
		}
		found.Hosts = append(found.Hosts, host)
	}
	found.Hosts = slices.Insert(found.Hosts, len(near), client.StreamHost{Site: cfg.Site})
	return found, nil
}

func isWhole(v client.View) bool {
	return v.Where == "" && len(v.Fields) == 0 && v.Every == 0 && v.Window == 0 && len(v.Aggregates) == 0
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// candidate is a node that may hold a stream.
type candidate struct {
	mesh.Peer
	up, mirror bool
	held       holding
	// lot gives all of a site's readers the same node, and different streams different ones.
	lot uint64
}

// candidates returns the best first.
func (o *Origin) candidates(s client.Stream, peers []mesh.Peer) (fit []candidate) {
	cfg := o.control.Config()
	for _, peer := range peers {
		held, last := o.holdingOf(peer.Name, s.ID)
		c := candidate{Peer: peer, up: last.Space > 0 && o.control.Alive(peer.Name), mirror: slices.Contains(s.Mirrors, string(peer.Name)), held: held}
		if (c.up || c.mirror) && peer.Name != mesh.Controller && Barred(cfg, s.Name, peer) == "" {
			sum := sha256.Sum256([]byte(s.ID + "/" + string(peer.Name)))
			c.lot = binary.BigEndian.Uint64(sum[:])
			fit = append(fit, c)
		}
	}
	slices.SortFunc(fit, func(a, b candidate) int {
		return cmp.Or(trueFirst(a.mirror, b.mirror), trueFirst(a.held.Following, b.held.Following), cmp.Compare(a.lot, b.lot))
	})
	return fit
}

// admit signs a ticket, and lets the node pull for as long as that lasts.
func (o *Origin) admit(node mesh.Peer, s client.Stream, rightsEnd time.Time) (client.StreamHost, error) {
	now := time.Now()
	t := ticket{Node: node.Name, Stream: o.factsOf(s), Expires: now.Add(ticketLife), Limit: now.Add(ticketLimit)}
	if !rightsEnd.IsZero() && rightsEnd.Before(t.Limit) {
		t.Limit = rightsEnd
	}
	signed, err := o.control.Sign(t)
	o.lease(node.Name, s.ID, t.Expires)
	return client.StreamHost{Node: string(node.Name), Site: node.Site, Dial: node.Address, Key: node.Key, Ticket: signed}, err
}

// siteOf finds the site of the hosts on a reader's machine, or else in its subnets, if they agree.
func siteOf(networks []string, peers []mesh.Peer) (site string, sure bool) {
	onMachine, inSubnet := map[string]bool{}, map[string]bool{}
	for _, text := range networks[:min(len(networks), 256)] {
		network, err := netip.ParsePrefix(text)
		if err != nil {
			continue
		}
		for _, peer := range peers {
			switch address, err := netip.ParseAddrPort(peer.Address); {
			case err != nil:
			case address.Addr() == network.Addr() && peer.Name == mesh.Controller:
				return peer.Site, true
			case address.Addr() == network.Addr():
				onMachine[peer.Site] = true
			case network.Contains(address.Addr()):
				inSubnet[peer.Site] = true
			}
		}
	}
	if len(onMachine) == 0 {
		onMachine = inSubnet
	}
	for site = range onMachine {
	}
	return site, len(onMachine) == 1
}

// beacons returns the control host and a node of each other site, or nothing if there is no other.
func beacons(peers []mesh.Peer, fit []candidate) []client.StreamHost {
	i := slices.IndexFunc(peers, func(p mesh.Peer) bool { return p.Name == mesh.Controller })
	if i < 0 {
		return nil
	}
	hosts := []client.StreamHost{{Site: peers[i].Site, Dial: peers[i].Address}}
	for _, c := range fit {
		if c.up && len(hosts) < maxBeacons && !slices.ContainsFunc(hosts, func(h client.StreamHost) bool { return h.Site == c.Site }) {
			hosts = append(hosts, client.StreamHost{Node: string(c.Name), Site: c.Site, Dial: c.Address})
		}
	}
	if len(hosts) == 1 {
		return nil
	}
	return hosts
}
