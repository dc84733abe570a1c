package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/internal/version"
)

func init() { cobra.EnableCommandSorting = false }

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gemsctl",
		Short: "Keep research data safe on storage that nobody fully controls",
		Long: `gemsctl keeps several checked copies of your files on disks, servers and S3, and
repairs those that are lost or damaged. It talks to gemsd if that runs, and
otherwise does the work itself.

` + exitCodeHelp,
		Example: `  gemsctl init /mnt/disk1/gems /mnt/disk2/gems
  gemsctl put ./run42 raw/run42
  gemsctl status
  gemsctl get raw/run42 ./restored`,
		Args:              knownSubcommand,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.PersistentFlags().StringVar(&a.configFlag, "config", "",
		"configuration `FILE` (default $GEMS_CONFIG, gems/gems.yaml in your configuration folder, /etc/gems/gems.yaml)")
	root.PersistentFlags().StringVar(&a.serverFlag, "server", "", "use the gemsd at `URL`, with no configuration (default $GEMS_SERVER)")
	root.PersistentFlags().StringVar(&a.tokenFile, "token-file", "", "read the server's token from `FILE` (default: the token in $GEMS_TOKEN)")
	root.PersistentPreRunE = a.checkServerFlags
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON document")
	root.SetErr(a.stderr)
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) { a.showHelp(cmd) })
	root.SetHelpCommand(a.helpCommand(root))

	var showVersion bool
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")
	root.RunE = a.action(func(context.Context, []string) error {
		if showVersion {
			a.showVersion()
		} else {
			a.showHelp(root)
		}
		return nil
	})

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Setting up", a.demoCommand(), a.initCommand(), a.doctorCommand(), a.serviceCommand())
	section("Files", a.putCommand(), a.getCommand(), a.exportCommand(), a.lsCommand(), a.whereCommand(), a.checkCommand(),
		a.mvCommand(), a.rmCommand(), a.undeleteCommand())
	section("Metadata", a.metaCommands()...)
	section("Recipes", a.recipeCommands()...)
	section("Streams", a.streamCommand(), a.pipelineCommand())
	section("Health", a.statusCommand(), a.problemsCommand(), a.auditCommand(), a.repairCommand(), a.logCommand(),
		a.riskCommand(), a.simulateCommand(), a.notifyCommand())
	section("Stores and space", a.storeCommand(), a.rebalanceCommand(), a.dfCommand(), a.gcCommand())
	section("Sites and remote use", slices.Concat(a.routeCommands(), a.linkCommands(), a.nodeCommands(), a.tokenCommands())...)
	section("Recovery", a.recoverCommand(), a.takeoverCommand())
	root.AddCommand(a.completionCommand(root), a.versionCommand())
	return root
}

// parent makes cmd a mere holder of subcommands, one of which must be named.
func parent(cmd *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(subcommands...)
	cmd.Args = knownSubcommand
	cmd.RunE = func(*cobra.Command, []string) error {
		var names []string
		for _, sub := range subcommands {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("%s needs one of: %s", cmd.Name(), strings.Join(names, ", "))
	}
	return cmd
}

// knownSubcommand refuses the words that are left over when no subcommand matched.
func knownSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 && args[0] != "" {
		return fmt.Errorf("unknown command %q (did you mean %s?)", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// takes checks the number of arguments, and answers a wrong one with the command's form.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %s, but the form is `%s`", count(len(args), "argument"), cmd.UseLine())
		}
		return nil
	}
}

func (a *app) helpCommand(root *cobra.Command) *cobra.Command {
	return &cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Explain a command",
		Example: "  gemsctl help store drain",
		RunE: func(_ *cobra.Command, args []string) error {
			cmd, rest, err := root.Find(args)
			if err != nil {
				return err
			}
			if err := knownSubcommand(cmd, rest); err != nil {
				return err
			}
			cmd.InitDefaultHelpFlag()
			a.showHelp(cmd)
			return nil
		},
	}
}

func (a *app) showHelp(cmd *cobra.Command) {
	about := cmd.Long
	if about == "" {
		about = cmd.Short + "."
	}
	text := about + "\n\n" + cmd.UsageString()
	a.show(map[string]string{"help": text}, func(p *printer) { p.block(text) })
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  gemsctl version",
		Args:    takes(0, 0),
		Run:     func(*cobra.Command, []string) { a.showVersion() },
	}
}

func (a *app) showVersion() {
	a.show(map[string]string{"version": version.String()}, func(p *printer) { p.line("gemsctl %s", version.String()) })
}
