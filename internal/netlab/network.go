//go:build linux

package netlab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// Network is a Layout made real. Each host has a cable to its site's router, where its
// own caps are, and each router one to a core, which shapes by the sites at both ends.
// It starts unshaped, so that data can be put in place quickly.
type Network struct {
	Layout
	core       *namespace
	routers    []*namespace
	hosts      map[string]place
	namespaces []*namespace
}

// place is where a host stands.
type place struct {
	*namespace
	site, index int
}

// Classes of a host's cable. The core's classes are the sending site's number.
const localClass, remoteClass = 1, 2

// NewNetwork builds a network. The caller must close it.
func NewNetwork(layout Layout) (_ *Network, err error) {
	layout.Sites = append(slices.Clone(layout.Sites), Site{Name: Control, Nodes: 1})
	n := &Network{Layout: layout, hosts: map[string]place{}}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	if n.core, err = n.add(); err != nil {
		return nil, err
	}
	for s, site := range n.Sites {
		if err := n.addSite(s, site); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *Network) add() (*namespace, error) {
	made, err := newNamespace(n.core)
	if err == nil {
		n.namespaces = append(n.namespaces, made)
	}
	return made, err
}

// Close removes the network, once the programs in it have ended.
func (n *Network) Close() {
	for _, made := range n.namespaces {
		made.close()
	}
}

// Site s has 10.(s+1).0.0/16. Its cable to the core is number 0, and its hosts' follow.
func subnet(s int) string          { return fmt.Sprintf("10.%d.0.0/16", s+1) }
func end(s, cable, end int) string { return fmt.Sprintf("10.%d.%d.%d", s+1, cable, end) }
func port(i int) string            { return fmt.Sprint("port", i) }

// uplink is the device by which a host or a router reaches everything else.
const uplink = "uplink"

// plug makes a namespace below another.
func (n *Network) plug(above *namespace, device string, s, cable int) (*namespace, error) {
	below, err := n.add()
	if err != nil {
		return nil, err
	}
	if err := above.batch("ip", fmt.Sprintf("link add name %s type veth peer name %s netns %s", device, uplink, below.pid()),
		fmt.Sprintf("address add %s/24 dev %s", end(s, cable, 1), device), "link set dev "+device+" up"); err != nil {
		return nil, err
	}
	return below, below.batch("ip", "link set dev lo up", fmt.Sprintf("address add %s/24 dev %s", end(s, cable, 2), uplink),
		"link set dev "+uplink+" up", "route add default via "+end(s, cable, 1))
}

// classes sorts a device's packets by their address: each subnet has a class, and the first that fits wins.
func classes(device, side string, subnets ...string) []string {
	lines := []string{"qdisc add dev " + device + " root handle 1: htb"}
	for i, subnet := range subnets {
		lines = append(append(lines, shaping("add", device, i+1, Unshaped)...),
			fmt.Sprintf("filter add dev %s parent 1: protocol ip prio %d u32 match ip %s %s flowid 1:%x", device, i+1, side, subnet, i+1))
	}
	return lines
}

func (n *Network) addSite(s int, site Site) error {
	const anywhere = "0.0.0.0/0"
	router, err := n.plug(n.core, port(s), s, 0)
	if err != nil {
		return err
	}
	n.routers = append(n.routers, router)
	var senders []string
	for from := range n.Sites {
		senders = append(senders, subnet(from))
	}
	routing := classes(uplink, "dst", anywhere)
	for i := range site.Nodes {
		host, err := n.plug(router, port(i), s, i+1)
		if err == nil {
			err = host.batch("tc", classes(uplink, "dst", subnet(s), anywhere)...)
		}
		if err != nil {
			return err
		}
		n.hosts[site.Host(i)] = place{host, s, i}
		routing = append(routing, classes(port(i), "src", subnet(s), anywhere)...)
	}
	return errors.Join(router.batch("tc", routing...), n.core.batch("tc", classes(port(s), "src", senders...)...),
		n.core.batch("ip", fmt.Sprintf("route add %s via %s", subnet(s), end(s, 0, 2))))
}

// Shape gives every link the layout's rate. It also mends those that were changed or cut.
func (n *Network) Shape() error {
	var core []string
	var err error
	for s, site := range n.Sites {
		for from, sender := range n.Sites {
			core = append(core, shaping("change", port(s), from+1, n.Between(sender.Name, site.Name))...)
		}
		router := shaping("change", uplink, 1, site.Uplink)
		for i := range site.Nodes {
			caps := func(device string) []string {
				return append(shaping("change", device, localClass, site.Local), shaping("change", device, remoteClass, site.NodeCap)...)
			}
			router = append(router, caps(port(i))...)
			err = errors.Join(err, n.hosts[site.Host(i)].batch("tc", caps(uplink)...))
		}
		err = errors.Join(err, n.routers[s].batch("tc", router...))
	}
	return errors.Join(err, n.core.batch("tc", core...))
}

func (n *Network) site(name string) int {
	s := slices.IndexFunc(n.Sites, func(s Site) bool { return s.Name == name })
	if s < 0 {
		panic("the layout has no site " + name)
	}
	return s
}

// SetLink changes the rate between two sites, in both directions.
func (n *Network) SetLink(a, b string, rate Rate) error {
	return n.core.batch("tc", append(shaping("change", port(n.site(a)), n.site(b)+1, rate), shaping("change", port(n.site(b)), n.site(a)+1, rate)...)...)
}

// Partition cuts a site off from all others.
func (n *Network) Partition(site string) (err error) {
	for _, other := range n.Sites {
		err = errors.Join(err, n.SetLink(site, other.Name, Cut))
	}
	return err
}

// Traffic is the bytes that have passed between sites, headers included, as [from][to].
type Traffic map[string]map[string]int64

// Traffic reads the counters.
func (n *Network) Traffic() (Traffic, error) {
	text, err := n.core.command(context.Background(), "tc", "-s", "-j", "qdisc", "show").Output()
	var queues []struct {
		Device string `json:"dev"`
		Parent string `json:"parent"`
		Bytes  int64  `json:"bytes"`
	}
	if err == nil {
		err = json.Unmarshal(text, &queues)
	}
	if err != nil {
		return nil, fmt.Errorf("read the links' counters: %w", err)
	}
	traffic := Traffic{}
	for _, site := range n.Sites {
		traffic[site.Name] = map[string]int64{}
	}
	for _, q := range queues {
		var from, to int
		if _, err := fmt.Sscanf(q.Device+" "+q.Parent, "port%d 1:%x", &to, &from); err == nil {
			traffic[n.Sites[from-1].Name][n.Sites[to].Name] = q.Bytes
		}
	}
	return traffic, nil
}

// Since subtracts an earlier reading.
func (t Traffic) Since(earlier Traffic) Traffic {
	for from, row := range t {
		for to := range row {
			row[to] -= earlier[from][to]
		}
	}
	return t
}

// Into is all that a site has received.
func (t Traffic) Into(site string) (bytes int64) {
	for _, row := range t {
		bytes += row[site]
	}
	return bytes
}

// OutOf is all that a site has sent.
func (t Traffic) OutOf(site string) (bytes int64) {
	for _, sent := range t[site] {
		bytes += sent
	}
	return bytes
}

// Received is the bytes that have reached a host. It is cheap enough to poll.
func (n *Network) Received(host string) (bytes int64, err error) {
	text, err := os.ReadFile("/proc/" + n.hosts[host].pid() + "/net/dev")
	if _, counters, _ := strings.Cut(string(text), uplink+":"); err == nil {
		_, err = fmt.Sscan(counters, &bytes)
	}
	return bytes, err
}

// Address is a host's IP address.
func (n *Network) Address(host string) string {
	return end(n.hosts[host].site, n.hosts[host].index+1, 2)
}

// Command prepares a program to run on a host.
func (n *Network) Command(ctx context.Context, host string, argv ...string) *exec.Cmd {
	return n.hosts[host].command(ctx, argv...)
}
