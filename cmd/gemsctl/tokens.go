package main

import "github.com/spf13/cobra"

func (a *app) tokenCommands() []*cobra.Command { return nil }
