package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func TestWaitsForTheLockOrADaemon(t *testing.T) {
	h := newHarness(t)
	refusals := 0
	h.backend.open = func(context.Context, *config.Config, access) (connection, error) {
		refusals++
		return nil, errBusy
	}
	h.backend.dial = func(context.Context, string) (connection, error) {
		if refusals < 2 {
			return nil, client.ErrNoDaemon
		}
		return h.service, nil
	}
	if r := h.run("repair").want(exitOK); strings.Count(r.stderr, "Waiting") != 1 || refusals != 2 {
		t.Errorf("after %d refusals it said %q", refusals, r.stderr)
	}
}

func TestInterruptSaysHowToContinue(t *testing.T) {
	h := newHarness(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	h.backend.open = func(context.Context, *config.Config, access) (connection, error) {
		interrupt()
		return nil, errBusy
	}
	h.runContext(ctx, "repair").want(exitFailed, "again to continue")
}

func TestInitWritesAConfigurationButNeverOverOne(t *testing.T) {
	h := newHarness(t)
	stores := []string{filepath.Join(h.dir, "one"), filepath.Join(h.dir, "two")}
	h.run(append([]string{"init"}, stores...)...).want(exitUsage)

	succeed(t, os.Remove(h.configFile))
	h.run(append([]string{"init"}, stores...)...).want(exitOK, h.configFile)
	cfg, err := config.Load(h.configFile)
	succeed(t, err)
	if len(cfg.Stores) != 2 || cfg.Stores[1].URL != stores[1] {
		t.Errorf("got %+v", cfg.Stores)
	}
}

func TestRecoverRestoresOnlyAMissingConfiguration(t *testing.T) {
	h := newHarness(t)
	cfg, err := config.Load(h.configFile)
	succeed(t, err)
	reads := 0
	h.backend.readSetup = func(context.Context, config.Store) (config.Public, string, error) {
		reads++
		return cfg.Public(), "b", nil
	}
	moved := filepath.Join(h.dir, "moved")
	h.run("recover", moved).want(exitOK, "Keeping")

	succeed(t, os.Remove(h.configFile))
	h.run("recover", moved).want(exitOK, "review it")
	restored, err := config.Load(h.configFile)
	succeed(t, err)
	if b, _ := restored.Store("b"); b.URL != moved || reads != 1 {
		t.Errorf("after %d reads, got %+v", reads, restored.Stores)
	}
}
