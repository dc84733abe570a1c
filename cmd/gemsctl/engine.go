package main

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
)

var realBackend = backend{dial: dialDaemon, open: openEngine, readSetup: engine.ReadSetup}

func openEngine(ctx context.Context, cfg *config.Config, need access) (connection, error) {
	options := engine.Options{Mode: engine.Read}
	switch need {
	case writing:
		options.Mode = engine.Write
	case creating:
		options.Mode = engine.Create
	}
	e, err := engine.Open(ctx, cfg, options)
	if errors.Is(err, engine.ErrLocked) {
		return nil, errBusy
	}
	return e, err
}
