package main

import "github.com/spf13/cobra"

func (a *app) streamCommand() *cobra.Command {
	stream := &cobra.Command{
		Use:   "stream",
		Short: "Publish live data, and subscribe to it",
		Example: `  gemsctl stream ls
  instrument | gemsctl stream publish raw/probe
  gemsctl stream subscribe raw/probe --from start`,
	}
	return parent(stream,
		a.streamLsCommand(), a.streamCreateCommand(), a.streamSealCommand(), a.streamCloseCommand(), a.streamRmCommand(),
		a.streamPublishCommand(),
		a.streamSubscribeCommand(),
		a.streamSubscriptionCommand(),
		a.streamTriggerCommand(),
	)
}
