//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/executor"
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

// actAsLauncher does not return in a process that was started to confine a recipe.
func actAsLauncher() { executor.Main() }

func doctorAlone(ctx context.Context, cfg *config.Config) (client.DoctorReport, error) {
	return engine.Doctor(ctx, cfg)
}

// provideKeys makes the keys that new stores lack, and lets them be used once the user has copies.
func (a *app) provideKeys(ctx context.Context, saved bool) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	keys, err := engine.NewKeys(ctx, cfg)
	if err != nil {
		return err
	}
	var unsaved []string
	for _, key := range keys {
		if key.Fresh || !saved {
			a.warn("A new key is in %s. Without it, nobody can read what it encrypts.", name(key.Waiting))
			a.warn("Copy it to a safe place that is neither this host nor a store, such as a password manager.")
			if !a.canAsk || !a.confirm(ctx, "Do you have that copy?") {
				unsaved = append(unsaved, name(key.Waiting))
				continue
			}
		}
		if err := key.Activate(); err != nil {
			return err
		}
		a.warn("The key is now in %s.", name(key.File))
	}
	if len(unsaved) > 0 {
		return usagef("no store was marked; copy %s to a safe place, then run `gemsctl init --key-saved`", strings.Join(unsaved, " and "))
	}
	return nil
}
