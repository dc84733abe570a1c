package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/internal/completion"
)

// completionCommand stands in for cobra's own, which knows no --json.
func (a *app) completionCommand(root *cobra.Command) *cobra.Command {
	return &cobra.Command{
		Use:       "completion " + strings.Join(completion.Shells, "|"),
		Short:     "Print a script that completes gemsctl's commands in a shell",
		Example:   "  gemsctl completion bash > ~/.local/share/bash-completion/completions/gemsctl",
		ValidArgs: completion.Shells,
		Args:      takes(1, 1),
		RunE: a.action(func(_ context.Context, args []string) error {
			script, err := completion.Script(root, args[0])
			if err == nil {
				a.show(map[string]string{"script": script}, func(p *printer) { p.raw(script) })
			}
			return asUsage(err)
		}),
	}
}
