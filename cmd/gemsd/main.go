// Command gemsd audits and repairs an archive unattended, and answers gemsctl.
package main

import (
	"context"
	"errors"
	"os"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/hub"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/livelog"
)

func main() {
	executor.Main()
	os.Exit(execute(os.Args[1:], os.Stdout, os.Stderr, configure))
}

// configure reads the configuration, and prepares a daemon that follows it.
func configure(configFlag string, log zerolog.Logger) (*daemon, error) {
	path, err := config.Find(configFlag)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	return &daemon{
		socket: cfg.Socket(),
		log:    log,
		open: func(ctx context.Context) (archive, error) {
			return engine.Open(ctx, cfg, engine.Options{
				Mode: engine.Daemon, Log: log,
				NewHub:  func(registry mesh.Registry) engine.Hub { return hub.New(registry, log) },
				NewLogs: func(settings config.Streams) stream.Logs { return livelog.New(settings, log) },
			})
		},
		locked: func(err error) bool { return errors.Is(err, engine.ErrLocked) },
	}, nil
}
