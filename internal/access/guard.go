// Package access decides what each caller of the daemon may do and see.
//
// Guard implements client.Service method by method and embeds nothing, so a new
// method does not compile until someone has decided who may call it.
package access

import (
	"context"
	"os"
	"reflect"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/wire"
)

// Archive is what a Guard protects.
type Archive interface {
	client.Service
	Config(ctx context.Context) *config.Config
	FindToken(ctx context.Context, secret wire.Token) (client.Token, bool, error)
	PathsOf(ctx context.Context, ids []client.FileID) (map[client.FileID]client.Path, error)
	KeysUnder(ctx context.Context, paths []client.Path) ([]string, error)
	HealthUnder(ctx context.Context, paths []client.Path, all bool) (client.Health, []client.Problem, error)
}

// Guard is the Service of callers whose context comes from WithPeer or Login. It refuses any other.
type Guard struct {
	archive Archive
	// owner is gemsd's own user.
	owner uint32
	// sessions has a *session as the key for each call that a token is making.
	sessions   sync.Map
	failedRuns failedRuns
}

var _ client.Service = (*Guard)(nil)

// New guards an archive.
func New(guarded Archive) *Guard { return &Guard{archive: guarded, owner: uint32(os.Geteuid())} }

type method[Request, Reply any] = func(context.Context, Request) (Reply, error)

// pass calls do unless there is a refusal, and hides from the reply what only an operator may know.
func pass[Request, Reply any](ctx context.Context, c *caller, refusal error, do method[Request, Reply], req Request) (reply Reply, err error) {
	if refusal != nil {
		return reply, refusal
	}
	if c.operator {
		return do(ctx, req)
	}
	reply, err = do(archive.Restrain(ctx, c.restraint), req)
	c.veil.fields(reflect.ValueOf(&reply).Elem())
	return reply, c.veil.error(err)
}

// operate is pass for the commands that concern the whole archive and its stores.
func operate[Request, Reply any](ctx context.Context, g *Guard, do method[Request, Reply], req Request) (Reply, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayOperate(), do, req)
}

// administer is pass for the commands that let others in.
func administer[Request, Reply any](ctx context.Context, g *Guard, do method[Request, Reply], req Request) (Reply, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayAdminister(), do, req)
}

func watched[Request, Reply any](do func(context.Context, Request, client.ProgressFunc) (Reply, error), progress client.ProgressFunc) method[Request, Reply] {
	return func(ctx context.Context, req Request) (Reply, error) { return do(ctx, req, progress) }
}

func bare[Reply any](do func(context.Context) (Reply, error)) method[none, Reply] {
	return func(ctx context.Context, _ none) (Reply, error) { return do(ctx) }
}

type none struct{}
