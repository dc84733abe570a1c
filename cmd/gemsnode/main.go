// Command gemsnode serves a folder to a gems archive, and carries its data between sites.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/logging"
	"github.com/gems-archive/gems/internal/node"
	"github.com/gems-archive/gems/internal/version"
)

const systemState = "/var/lib/gemsnode"

const about = `gemsnode serves a folder as a store of a gems archive, copies between the stores
that it reaches, and relays for other nodes. Run "gemsnode join" once, and then
gemsnode itself. It stays in the foreground and logs to stderr, as JSON unless
that is a terminal.

SIGTERM and SIGINT stop it. It exits with 2 on bad usage or configuration, and
with 1 on any other failure.`

// app is one run of gemsnode.
type app struct {
	stateFlag string
	// started is set once the command line is accepted; any error before is bad usage.
	started bool
}

func main() {
	executor.Main()
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, release)
	var a app
	cmd, err := a.rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if !a.started {
		err = client.Errorf(client.CodeUsage, "%v; see `%s --help`", err, cmd.CommandPath())
	}
	fmt.Fprintln(os.Stderr, "gemsnode:", err)
	if client.CodeOf(err) == client.CodeUsage {
		os.Exit(2)
	}
	os.Exit(1)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "gemsnode",
		Short:   "Serve a folder to a gems archive, and carry its data",
		Long:    about,
		Example: "  gemsnode join --folder /data/gems - < token\n  gemsnode",
		Version: version.String(),
		// Cobra would quote the word, which may be a token.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return client.Errorf(client.CodeUsage, "the commands are join and salvage")
			}
			return nil
		},
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE:              a.action(run),
	}
	root.PersistentFlags().StringVar(&a.stateFlag, "state", "",
		"the `FOLDER` of the node's key and "+config.NodeFile+" (default: $GEMSNODE_STATE, "+systemState+" for its owner or root, else ~/.local/state/gemsnode)")
	root.AddCommand(a.joinCommand(), a.salvageCommand())
	return root
}

// action gives a command's body the absolute path of the state folder.
func (a *app) action(body func(cmd *cobra.Command, stateDir string, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		stateDir, err := a.stateDir()
		if err != nil {
			return err
		}
		a.started = true
		return body(cmd, stateDir, args)
	}
}

func (a *app) stateDir() (string, error) {
	if named := cmp.Or(a.stateFlag, os.Getenv("GEMSNODE_STATE")); named != "" {
		return filepath.Abs(named)
	}
	if info, err := os.Stat(systemState); os.Geteuid() == 0 || err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
		return systemState, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state", "gemsnode"), err
}

func run(cmd *cobra.Command, stateDir string, _ []string) error {
	cfg, err := config.LoadNode(stateDir)
	if err != nil {
		return err
	}
	log := logging.New(cmd.ErrOrStderr())
	n, err := node.Open(cfg, log)
	if err != nil {
		return err
	}
	// Ready does not wait for gemsd: gemsctl can use the folder without it.
	log.Info().Str("node", cfg.Name).Str("address", n.Address()).Str("version", version.String()).Msg("ready")
	notify(log, systemd.SdNotifyReady)
	defer context.AfterFunc(cmd.Context(), func() { notify(log, systemd.SdNotifyStopping) })()
	if err := n.Run(cmd.Context()); err != nil {
		return err
	}
	log.Info().Msg("stopped")
	return nil
}

func notify(log zerolog.Logger, state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		log.Warn().Err(err).Msg("could not notify systemd")
	}
}
