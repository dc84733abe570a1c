package main

import "github.com/spf13/cobra"

func (a *app) streamLsCommand() *cobra.Command {
	return &cobra.Command{Use: "ls [NAME|EXPR]", Short: "List streams, by name or by their metadata", Example: "  gemsctl stream ls", Args: takes(0, 1), Run: func(*cobra.Command, []string) {}}
}
