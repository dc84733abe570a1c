package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/sleep"
)

// access is what a command needs of the state folder when no daemon runs.
type access int

const (
	reading  access = iota // takes no lock
	writing                // takes the state lock
	creating               // also creates the catalog
)

// lockPoll is how often a waiting command tries the socket and the lock again.
const lockPoll = 100 * time.Millisecond

// errBusy is what backend.open returns while another process holds the state lock.
var errBusy = errors.New("the state folder is locked")

type connection interface {
	client.Service
	io.Closer
}

// backend holds the ways to reach an archive.
type backend struct {
	// absent says why this build has no engine of its own, if it has none.
	absent error
	dial   func(ctx context.Context, socket string) (connection, error)
	open   func(ctx context.Context, cfg *config.Config, need access) (connection, error)
	// readSetup returns the configuration that a store holds, and that store's name in it.
	readSetup func(ctx context.Context, via config.Store) (config.Public, string, error)
}

func dialDaemon(ctx context.Context, socket string) (connection, error) {
	return client.Dial(ctx, socket)
}

func (a *app) loadConfig() (*config.Config, error) {
	if err := a.needLocal(); err != nil {
		return nil, err
	}
	path, err := config.Find(a.configFlag)
	if err != nil && a.backend.absent != nil && a.configFlag == "" {
		return nil, a.backend.absent // The advice to run init would be of no use.
	} else if err != nil {
		return nil, asUsage(err)
	}
	cfg, err := config.Load(path)
	return cfg, asUsage(err)
}

// connect prefers the daemon. Whoever holds the lock may be a daemon that is
// still starting, so a waiting command keeps trying the socket too.
func (a *app) connect(ctx context.Context, cfg *config.Config, need access) (connection, error) {
	for waited := false; ; waited = true {
		conn, err := a.backend.dial(ctx, cfg.Socket())
		if !errors.Is(err, client.ErrNoDaemon) {
			return conn, err
		}
		conn, err = a.backend.open(ctx, cfg, need)
		if !errors.Is(err, errBusy) {
			return conn, err
		}
		if !waited {
			a.warn("Waiting for another gems process to finish with %s.", name(cfg.StateDir))
		}
		if err := sleep.For(ctx, lockPoll); err != nil {
			return nil, err
		}
	}
}

// reach connects to the server if one is named, and otherwise to the configured archive.
func (a *app) reach(ctx context.Context, need access) (connection, error) {
	if a.server() != "" {
		return a.dialServer()
	}
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	a.ownFolders = ownPlaces(cfg)
	return a.connect(ctx, cfg, need)
}

// withService runs use against the archive.
func (a *app) withService(ctx context.Context, need access, use func(context.Context, client.Service) error) error {
	conn, err := a.reach(ctx, need)
	if err != nil {
		return err
	}
	return errors.Join(use(client.WithCaller(ctx, userName()), conn), conn.Close())
}

// ask makes one request of the archive, showing its progress meanwhile.
func ask[T any](ctx context.Context, a *app, need access, request func(context.Context, client.Service, client.ProgressFunc) (T, error)) (T, error) {
	var reply T
	err := a.withService(ctx, need, func(ctx context.Context, svc client.Service) (err error) {
		progress, stop := a.watch()
		defer stop()
		reply, err = request(ctx, svc, progress)
		return err
	})
	return reply, err
}

// call is ask for a Service method that takes a request and reports no progress.
func call[Req, Reply any](ctx context.Context, a *app, need access, method func(client.Service, context.Context, Req) (Reply, error), req Req) (Reply, error) {
	return ask(ctx, a, need, func(ctx context.Context, svc client.Service, _ client.ProgressFunc) (Reply, error) {
		return method(svc, ctx, req)
	})
}

// callLong is ask for a Service method that changes the archive and reports progress.
func callLong[Req, Reply any](ctx context.Context, a *app, method func(client.Service, context.Context, Req, client.ProgressFunc) (Reply, error), req Req) (Reply, error) {
	return ask(ctx, a, writing, func(ctx context.Context, svc client.Service, progress client.ProgressFunc) (Reply, error) {
		return method(svc, ctx, req, progress)
	})
}

func userName() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}
