package engine

import (
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/internal/store/crypt"
)

// checkPool asks only the catalog. Servers that have joined are examined as stores.
func (c *checkup) checkPool(ctx context.Context, pool config.Pool) findings {
	f := findings{subject: pool.Name}
	if pool.Member.Unconfirmed {
		f.fault(client.TopicPool, errUnconfirmed)
		return f
	}
	if pool.Member.KeyFile == "" {
		f.warn(client.TopicKeys, "it is not encrypted, so whoever lists a server in its catalog can read its data; give a new pool `encrypt: {key_file: FILE}`")
	}
	if c.archive == "" && !c.blind {
		if err := checkUnused(ctx, c.nodes.openStore, pool); err != nil {
			f.fault(client.TopicIdentity, err)
		}
	}
	// The key of a pool that has none on record yet may be still to make.
	if _, err := c.view.CheckSeal(pool.Member, c.archive); err != nil && (c.view.Sealed(pool.Member) != "" || crypt.CheckKey(pool.Member.KeyFile) == nil) {
		f.fault(client.TopicKeys, err)
	}
	ctx, cancel := within(ctx, answerLimit)
	defer cancel()
	servers, err := matchingServers(ctx, pool)
	joined := slices.ContainsFunc(c.view.Members, func(m fleet.Member) bool { return m.Config.Pool == pool.Name })
	switch {
	case err != nil:
		f.fault(client.TopicPool, err)
	case len(servers) == 0:
		f.warn(client.TopicPool, "its catalog lists no server that matches; check owner and match, and that the servers advertise to %s", pool.Catalog)
	case joined:
	case !slices.ContainsFunc(servers, func(s chirp.Server) bool { return s.Free >= pool.MinFree }):
		f.warn(client.TopicPool, "no server that matches has min_free to spare; lower min_free, or find more servers")
	case c.archive != "":
		f.warn(client.TopicPool, "its catalog lists %s, and none has joined; run `gemsctl audit`, then see `gemsctl log` for why not", fleet.Count(int64(len(servers)), "server", "servers"))
	}
	return f
}
