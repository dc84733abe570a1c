package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"sync"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/metadb"
)

// maxVisits bounds the servers that one look contacts, whatever a catalog lists.
const maxVisits = config.MaxPoolServers

// recruiter is one look at one pool.
type recruiter struct {
	*Engine
	look
	pool    config.Pool
	servers []candidate
	// failure is the catalog's.
	failure error
	// refused has the servers that could not join, and vacated the names that members have just left.
	refused []candidate
	vacated []string
	changed bool
}

// candidate is a listed server, and what its marker says.
type candidate struct {
	config.Store
	free   int64
	marker fleet.Marker
	// cause is why there is no marker: errBlank, or a failure.
	cause error
	// refusal is why it could not join.
	refusal error
}

// scoutAll asks the pools' catalogs, and then the servers that are news. It changes nothing.
func (e *Engine) scoutAll(ctx context.Context, pools []config.Pool, how look) []*recruiter {
	all := make([]*recruiter, len(pools))
	var scouts sync.WaitGroup
	for i, pool := range pools {
		all[i] = &recruiter{Engine: e, look: how, pool: pool}
		scouts.Go(func() { all[i].failure = all[i].scout(ctx) })
	}
	scouts.Wait()
	return all
}

func (r *recruiter) scout(ctx context.Context) error {
	asking, cancel := context.WithTimeout(ctx, r.wait)
	defer cancel()
	listed, err := matchingServers(asking, r.pool)
	if err != nil {
		return err
	}
	if err := r.archive.DB.View(ctx, func(db *metadb.Reader) { r.choose(listed, r.archive.Fleet.ViewIn(db), db.Facts()) }); err != nil {
		return err
	}
	readMarkers(ctx, r.archive.Fleet.Open, r.wait, r.servers)
	slices.SortStableFunc(r.servers, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.free, a.free), cmp.Compare(a.Name, b.Name)) })
	return nil
}

// choose picks the servers that are worth a visit. Each is reached at the address
// that its report came from, since it may call itself anything.
func (r *recruiter) choose(listed []chirp.Server, v *fleet.View, facts metadb.Facts) {
	// Servers that never answer must not keep the others from being tried.
	rand.Shuffle(len(listed), func(i, j int) { listed[i], listed[j] = listed[j], listed[i] })
	if members := v.MembersOf(r.pool.Name); !r.recovering && members.Without(v.Reachable).Empty() && members.Len() >= r.pool.MaxServers {
		return
	}
	for _, s := range listed {
		c, address := candidateFor(r.pool, s)
		if address.IsValid() && len(r.servers) < maxVisits && !inService(v, r.pool, s, address) && !slices.Contains(facts.Forgotten, c.Name) &&
			!slices.ContainsFunc(r.servers, func(other candidate) bool { return other.Name == c.Name }) {
			r.servers = append(r.servers, c)
		}
	}
}

// matchingServers asks a pool's catalog for the servers with its owner and name.
// Free space is left aside: it decides who joins, and not who stays.
func matchingServers(ctx context.Context, pool config.Pool) ([]chirp.Server, error) {
	listed, err := chirp.Query(ctx, pool.Catalog)
	return slices.DeleteFunc(listed, func(s chirp.Server) bool {
		named, _ := path.Match(cmp.Or(pool.Match, "*"), s.Name)
		return !named || pool.Owner != "" && pool.Owner != s.Owner
	}), err
}

// inService reports whether a server is a store already, in whatever folder: a
// configured one, a member of another pool, or one of this pool that needs no attention.
func inService(v *fleet.View, pool config.Pool, s chirp.Server, address netip.AddrPort) bool {
	for _, c := range v.Config.Stores {
		if u, err := url.Parse(c.URL); err == nil && c.Kind == config.KindChirp &&
			(u.Hostname() == s.Name || u.Hostname() == s.Address) && cmp.Or(u.Port(), "9094") == strconv.Itoa(s.Port) {
			return true
		}
	}
	return slices.ContainsFunc(v.Members, func(m fleet.Member) bool {
		return m.Address() == address && (m.Pool() != pool.Name || m.Paused || v.Reachable.Has(m.ID))
	})
}
