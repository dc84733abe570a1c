package main

import "github.com/spf13/cobra"

func (a *app) metaCommands() []*cobra.Command { return nil }
