// Package completion writes the scripts that complete a command in a shell.
package completion

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// Shells are those that Script knows.
var Shells = []string{"bash", "zsh", "fish"}

// Script returns one that asks the program itself, so it stays true after an upgrade.
func Script(root *cobra.Command, shell string) (string, error) {
	var script strings.Builder
	var err error
	switch shell {
	case "bash":
		err = root.GenBashCompletionV2(&script, true)
	case "zsh":
		err = root.GenZshCompletion(&script)
	case "fish":
		err = root.GenFishCompletion(&script, true)
	default:
		err = fmt.Errorf("there is no completion for %q; choose one of %s", shell, strings.Join(Shells, ", "))
	}
	return script.String(), err
}
