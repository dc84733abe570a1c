package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// DefaultSite is the control host's if the file names none.
	DefaultSite        = "gemsd"
	defaultTradeoff    = 0.5
	defaultProbeBudget = 1e9
	maxSites           = 256
	nodeScheme         = "gems://"
)

// Nodes says how gemsnode agents reach the control host.
type Nodes struct {
	// Listen is host:port, or empty to open no port.
	Listen string
	// Advertise is the host:port that nodes are told to dial. Empty means Listen.
	Advertise string
	// NATS lists the URLs of an outside cluster, separated by commas. Empty embeds a server.
	NATS string
	// NATSCredentials and NATSCA are absolute paths, or empty.
	NATSCredentials, NATSCA string
	// ProbeBudget is the bytes a day that may go on measuring idle links.
	ProbeBudget int64
}

// Site holds what moving data from a site costs.
type Site struct {
	Name string
	// Egress is per GB leaving the site, and NodePrice per node and hour.
	Egress, NodePrice float64
	// Probe allows probes to leave the site although they cost money.
	Probe bool
}

// SiteNamed returns a site's terms. A site that is not listed is free.
func (c *Config) SiteNamed(name string) Site {
	if i := slices.IndexFunc(c.Sites, func(s Site) bool { return s.Name == name }); i >= 0 {
		return c.Sites[i]
	}
	return Site{Name: name}
}

type nodesEntry struct {
	Place           place
	Listen          value   `key:"listen"`
	Advertise       value   `key:"advertise"`
	NATS            []value `key:"nats"`
	NATSCredentials value   `key:"nats_credentials"`
	NATSCA          value   `key:"nats_ca"`
	ProbeBudget     value   `key:"probe_budget"`
}

type siteEntry struct {
	Place     place
	Name      value `key:"name"`
	Egress    value `key:"egress"`
	NodePrice value `key:"node_price"`
	Probe     value `key:"probe"`
}

// ParseTradeoff reads a number from 0, the cheapest plan, to 1, the fastest.
func ParseTradeoff(text string) (float64, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(x >= 0 && x <= 1) {
		return 0, fmt.Errorf("%.40q is not a number from 0 (cheapest) to 1 (fastest); write it like 0.5", text)
	}
	return x, nil
}

// nodeURL reads what follows gems://.
func nodeURL(text string) (string, error) {
	name, err := parseStoreName(strings.TrimSuffix(text, "/"))
	if err != nil {
		return "", errors.New("write the URL as gems://NODE, with just the node's name; the node's own configuration chooses the folder")
	}
	return nodeScheme + name, nil
}

// ParseAdvertised reads a host:port that others can dial.
func ParseAdvertised(text string) (string, error) {
	text, err := parseHost(text)
	host, _, noPort := net.SplitHostPort(text)
	if err == nil && (noPort != nil || net.ParseIP(host).IsUnspecified()) {
		err = errors.New("write the host:port that other machines dial, like gems.example.edu:7444")
	}
	return text, err
}

// parseNATS quotes nothing, as the URL may have a password in it.
func parseNATS(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case strings.Contains(text, "@"):
		return "", errors.New("credentials do not belong in a URL; give them as nats_credentials")
	case err != nil || u.Scheme != "nats" && u.Scheme != "tls" || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "":
		return "", errors.New("write each server as tls://host:port or nats://host:port")
	}
	host, err := parseHost(u.Host)
	return u.Scheme + "://" + host, err
}

func (c *checker) nodes(e nodesEntry, paths resolver) Nodes {
	if e.Place != (place{}) {
		c.require(e.Place, "listen", e.Listen)
	}
	if stray := cmp.Or(e.NATSCredentials, e.NATSCA); stray.given() && e.NATS == nil {
		c.failf(stray.place, "only an outside cluster takes this key; remove it, or add nats")
	}
	return Nodes{
		Listen:          read(c, e.Listen, ParseListenAddress, ""),
		Advertise:       read(c, e.Advertise, ParseAdvertised, ""),
		NATS:            c.natsServers(e.NATS),
		NATSCredentials: read(c, e.NATSCredentials, paths.path, ""),
		NATSCA:          read(c, e.NATSCA, paths.path, ""),
		ProbeBudget:     read(c, e.ProbeBudget, ParseSize, defaultProbeBudget),
	}
}

// sites reads the control host's site and the sites' terms. A site may have only
// nodes, so any name will do, but for one that differs from another only in case.
func (c *checker) sites(doc *document, stores []Store) (own string, sites []Site) {
	var known []string
	for _, s := range stores {
		known = append(known, s.Site)
	}
	name := func(v value, fallback string) string {
		site := read(c, v, parseLabel, fallback)
		if i := slices.IndexFunc(known, func(other string) bool { return other != site && strings.EqualFold(other, site) }); i >= 0 && v.given() {
			c.failf(v.place, "sites %q and %q differ only in letter case; spell them alike", known[i], site)
		}
		known = append(known, site)
		return site
	}
	own = name(doc.Site, DefaultSite)
	for i, e := range doc.Sites {
		if i == maxSites {
			c.failf(e.Place, "%d sites are more than the limit of %d", len(doc.Sites), maxSites)
			break
		}
		c.require(e.Place, "name", e.Name)
		s := Site{name(e.Name, ""), read(c, e.Egress, parsePrice, 0), read(c, e.NodePrice, parsePrice, 0), read(c, e.Probe, parseBool, false)}
		if slices.ContainsFunc(sites, func(earlier Site) bool { return earlier.Name == s.Name }) {
			c.failf(e.Name.place, "site %q is listed already; keep one", s.Name)
		}
		sites = append(sites, s)
	}
	return own, sites
}

// Routing limits the planner of routes. Its zero value sets no limit.
type Routing struct {
	// Paths bounds the routes of one blob, and Nodes the nodes per site on them.
	Paths, Nodes int
	// Fixed keeps the first plan as links change.
	Fixed, NoCompress bool
	// Sharing is the way within a site, or empty to go by its score.
	Sharing string
}

type routingEntry struct {
	Place    place
	Paths    value `key:"paths"`
	Nodes    value `key:"nodes"`
	Replan   value `key:"replan"`
	Compress value `key:"compress"`
	Sharing  value `key:"sharing"`
}

func (c *checker) routing(e routingEntry) Routing {
	const maxPaths, maxNodes = 12, 1000
	r := Routing{
		Paths: read(c, e.Paths, countUpTo(maxPaths), 0), Nodes: read(c, e.Nodes, countUpTo(maxNodes), 0),
		Fixed: !read(c, e.Replan, parseBool, true), NoCompress: !read(c, e.Compress, parseBool, true),
	}
	if way := read(c, e.Sharing, oneOf("auto", "shared", "memory", "direct", "swarm"), ""); way != "auto" {
		r.Sharing = way
	}
	return r
}
