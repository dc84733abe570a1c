package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/logging"
	"github.com/gems-archive/gems/internal/version"
)

const about = `gemsd audits the stores on their schedules, repairs what is lost or damaged, and
answers gemsctl on a socket in the state folder. It stays in the foreground and
logs to stderr, as JSON unless that is a terminal.

SIGHUP rereads the configuration; a bad file keeps the old one. SIGTERM and SIGINT
stop it cleanly. It exits with 2 on bad usage or configuration, and with 1 on any
other failure.`

// configurer turns the value of --config into a daemon that is ready to run.
type configurer func(configFlag string, log zerolog.Logger) (*daemon, error)

func newCommand(run func(configFlag string, verbose bool)) *cobra.Command {
	var (
		configFlag string
		verbose    bool
	)
	cmd := &cobra.Command{
		Use:           "gemsd",
		Short:         "Keep a gems archive safe, unattended",
		Long:          about,
		Example:       "  gemsd --config /etc/gems/gems.yaml",
		Version:       version.String(),
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		Run:           func(*cobra.Command, []string) { run(configFlag, verbose) },
	}
	cmd.CompletionOptions.DisableDefaultCmd = true
	cmd.Flags().StringVar(&configFlag, "config", "", "configuration `FILE` (default: $GEMS_CONFIG, the user's gems/gems.yaml, /etc/gems/gems.yaml)")
	cmd.Flags().BoolVar(&verbose, "verbose", false, "log details too, such as every call")
	return cmd
}

// execute runs the command line and returns the exit code.
func execute(args []string, stdout, stderr io.Writer, configure configurer) int {
	var failure error
	log := logging.New(stderr)
	cmd := newCommand(func(configFlag string, verbose bool) {
		if verbose {
			log = log.Level(zerolog.DebugLevel)
		}
		failure = runWithSignals(configFlag, log, configure)
	})
	cmd.SetArgs(args)
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	if err := cmd.Execute(); err != nil {
		failure = client.Errorf(client.CodeUsage, "%v; see gemsd --help", err)
	}

	switch {
	case failure == nil:
		return 0
	case client.CodeOf(failure) == client.CodeUsage:
		// Plain text, for the person who has just typed the command or edited the file.
		_, _ = fmt.Fprintln(stderr, "gemsd:", failure)
		return 2
	}
	log.Error().Err(failure).Msg("gemsd failed")
	return 1
}

func runWithSignals(configFlag string, log zerolog.Logger, configure configurer) error {
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	defer signal.Stop(reloads)
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer release()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, release)

	d, err := configure(configFlag, log)
	if err != nil {
		return err
	}
	return d.run(ctx, reloads)
}
