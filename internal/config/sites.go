package config

import "slices"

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
