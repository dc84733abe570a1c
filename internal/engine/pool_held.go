package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/internal/store/crypt"
)

func candidateFor(pool config.Pool, s chirp.Server) (candidate, netip.AddrPort) {
	ip, _ := netip.ParseAddr(s.Address) // the address is then not valid
	address := netip.AddrPortFrom(ip.Unmap(), uint16(s.Port))
	return candidate{Store: fleet.MemberConfig(pool, address), free: s.Free}, address
}

// readMarker finds out whose the server's folder is, even if it cannot be read as configured.
func (c *candidate) readMarker(ctx context.Context, open fleet.Opener, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	read := func(as config.Store) (fleet.Marker, error) {
		link, leave, err := open.Visit(as)
		if err != nil {
			return fleet.Marker{}, err
		}
		defer leave()
		return markerAt(ctx, link)
	}
	if c.marker, c.cause = read(c.Store); c.mismatched() && c.KeyFile != "" {
		bare := c.Store
		bare.KeyFile = ""
		c.marker, _ = read(bare)
	}
}

func (c candidate) mismatched() bool { return errors.Is(c.cause, crypt.ErrMismatch) }

func readMarkers(ctx context.Context, open fleet.Opener, wait time.Duration, servers []candidate) {
	var visits sync.WaitGroup
	for i := range servers {
		visits.Go(func() { servers[i].readMarker(ctx, open, wait) })
	}
	visits.Wait()
}

// holdersIn lists a pool's servers that hold some archive. It needs no catalog.
func holdersIn(ctx context.Context, open fleet.Opener, pool config.Pool) ([]candidate, error) {
	if pool.Member.Unconfirmed {
		return nil, errUnconfirmed
	}
	asking, cancel := context.WithTimeout(ctx, atInit.wait)
	defer cancel()
	listed, err := matchingServers(asking, pool)
	rand.Shuffle(len(listed), func(i, j int) { listed[i], listed[j] = listed[j], listed[i] })
	var servers []candidate
	for _, s := range listed {
		if c, address := candidateFor(pool, s); address.IsValid() && len(servers) < maxVisits {
			servers = append(servers, c)
		}
	}
	readMarkers(ctx, open, atInit.wait, servers)
	return slices.DeleteFunc(servers, func(c candidate) bool { return c.cause != nil && !c.mismatched() }), err
}

// checkUnused refuses a pool for a new archive while it may hold all that is left of an old one.
func checkUnused(ctx context.Context, open fleet.Opener, pool config.Pool) error {
	holders, _ := holdersIn(ctx, open, pool) // a catalog that is down holds nothing up
	if len(holders) == 0 {
		return nil
	}
	next := "run"
	if !slices.ContainsFunc(holders, func(c candidate) bool { return c.cause == nil }) {
		next = fmt.Sprintf("%v, and run", holders[0].cause)
	}
	return client.Errorf(client.CodeUsage, "pool %s holds an archive already, in %s; if that is another's, give the pool a path of its own; if it is yours, %s `gemsctl recover`", pool.Name, pool.Path, next)
}

// archiveOfPools names the archive that the pools' servers hold, or says for each pool why not.
func (e *Engine) archiveOfPools(ctx context.Context) (archive string, reasons []string) {
	var archives []string
	for _, pool := range e.archive.Fleet.Config().Pools {
		holders, err := holdersIn(ctx, e.archive.Fleet.Open, pool)
		for _, c := range holders {
			if c.cause != nil {
				err = c.cause
			} else if !slices.Contains(archives, c.marker.Archive) {
				archives = append(archives, c.marker.Archive)
			}
		}
		if err == nil && len(holders) == 0 {
			err = fmt.Errorf("no server that it lists has an archive in %s; check its path, owner and match", pool.Path)
		}
		if err != nil {
			reasons = append(reasons, "pool "+pool.Name+": "+err.Error())
		}
	}
	if len(archives) == 1 {
		return archives[0], nil
	} else if len(archives) > 1 {
		reasons = append(reasons, "the pools hold several archives; narrow their owner and match to the servers of yours")
	}
	return "", reasons
}
