package main

import "github.com/spf13/cobra"

func (a *app) recipeCommands() []*cobra.Command { return []*cobra.Command{a.planCommand()} }
