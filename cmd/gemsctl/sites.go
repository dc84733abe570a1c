package main

import "github.com/spf13/cobra"

func (a *app) routeCommands() []*cobra.Command { return nil }
