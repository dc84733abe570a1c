//go:build !linux || !cgo

package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

// The engine needs Linux, and cgo for SQLite. Without them, gemsctl is only a client of gemsd.
var errNoEngine = usagef("this needs the local engine, and this gemsctl is only a client, built without cgo or not for Linux; " +
	"name a gemsd with --server or $GEMS_SERVER, or use a full gemsctl on the control host")

var realBackend = backend{
	absent: errNoEngine,
	dial:   dialDaemon,
	open:   func(context.Context, *config.Config, access) (connection, error) { return nil, errNoEngine },
	readSetup: func(context.Context, config.Store) (config.Public, string, error) {
		return config.Public{}, "", errNoEngine
	},
}

func actAsLauncher() {}

func doctorAlone(context.Context, *config.Config) (client.DoctorReport, error) {
	return client.DoctorReport{}, errNoEngine
}

func (a *app) provideKeys(context.Context, bool) error { return errNoEngine }

func (a *app) simulateCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "simulate [SCENARIO]",
		Short:              "Play failures against the real repair policies (not in this build)",
		Example:            "  gemsctl simulate two-waves",
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE:               a.action(func(context.Context, []string) error { return errNoEngine }),
	}
}
