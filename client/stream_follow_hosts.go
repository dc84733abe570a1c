package client

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// renewEvery is well within a ticket's life, so that one renewal may fail.
	renewEvery = 4 * time.Second
	// beaconWait bounds the search for the nearest site.
	beaconWait = time.Second
	// maxNetworks is how many of its addresses a reader names.
	maxNetworks = 64
)

// findHosts has gemsd fix where the subscription begins and ends, since nodes lag. It returns the request that renews the list.
func (f *follower) findHosts(ctx context.Context) (StreamHostsRequest, error) {
	ask := StreamHostsRequest{Subscribe: f.req, Site: f.opts.Site, Networks: localNetworks()}
	found, err := f.svc.StreamHosts(ctx, ask)
	if err != nil {
		return ask, err
	}
	f.req.Resume = &found.Start
	if f.req.NoFollow && f.req.Until == nil {
		f.req.Until = &found.Records
	}
	f.place.Store(&found.Start)
	f.hosts.Store(&found.Hosts)
	if site := nearestSite(ctx, found.Beacons); site != "" {
		ask.Site, ask.Subscribe = site, f.req
		if nearer, err := f.svc.StreamHosts(ctx, ask); err == nil {
			f.hosts.Store(&nearer.Hosts)
		}
	}
	return ask, nil
}

// renewHosts keeps the list and its tickets fresh, until ctx ends or gemsd withdraws the reader's rights.
func (f *follower) renewHosts(ctx context.Context, ask StreamHostsRequest) error {
	for {
		if sleep.For(ctx, renewEvery) != nil {
			return context.Cause(ctx)
		}
		ask.Subscribe.Resume = f.place.Load()
		brief, cancel := context.WithTimeout(ctx, 2*renewEvery)
		found, err := f.svc.StreamHosts(brief, ask)
		if err == nil && len(found.Hosts) > 0 {
			f.hosts.Store(&found.Hosts)
			f.suggest(brief, found.Hosts[0])
		}
		cancel()
		if code := CodeOf(err); code == CodeUnauthorized || code == CodeDenied {
			return err
		}
	}
}

// suggest tries a nearer node first, so that one which this reader cannot reach never interrupts it.
func (f *follower) suggest(ctx context.Context, best StreamHost) {
	if serving := f.serving.Load(); serving == nil || serving.Node == best.Node {
		return
	}
	if best.Node != "" {
		ctx, cancel := context.WithTimeout(ctx, renewEvery/2)
		defer cancel()
		conn, err := dialNode(ctx, best)
		if err != nil {
			return
		}
		_ = conn.Close()
	}
	select {
	case f.nearer <- best:
	default:
	}
}

// ticketFor is nil for a node that has left the list.
func (f *follower) ticketFor(node string) []byte {
	for _, host := range *f.hosts.Load() {
		if host.Node == node {
			return host.Ticket
		}
	}
	return nil
}

func localNetworks() (networks []string) {
	addresses, _ := net.InterfaceAddrs() // then round trips decide
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() && len(networks) < maxNetworks {
			networks = append(networks, network.String())
		}
	}
	return networks
}

// nearestSite names the site whose beacon answers first, if that is clearly sooner than the control host's.
func nearestSite(ctx context.Context, beacons []StreamHost) string {
	if len(beacons) < 2 {
		return ""
	}
	var racing sync.WaitGroup
	defer racing.Wait()
	ctx, cancel := context.WithTimeout(ctx, beaconWait)
	defer cancel()
	answered, began := make(chan int, len(beacons)), time.Now()
	for i, beacon := range beacons {
		racing.Go(func() {
			if roundTrips(ctx, beacon.Dial) {
				answered <- i
			}
		})
	}
	var winner string
	for lead := (<-chan time.Time)(nil); ; {
		select {
		case i := <-answered:
			if i == 0 {
				return ""
			} else if lead == nil {
				winner, lead = beacons[i].Site, time.After(time.Since(began)+5*time.Millisecond)
			}
		case <-lead:
			return winner
		case <-ctx.Done():
			return winner
		}
	}
}

// roundTrips makes three, so that one lucky packet decides nothing.
func roundTrips(ctx context.Context, address string) bool {
	for range 3 {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return false
		}
		address = conn.RemoteAddr().String()
		_ = conn.Close()
	}
	return true
}
