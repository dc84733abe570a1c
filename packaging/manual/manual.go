// Package manual writes a program's man pages and shell completions from its commands.
// A program links it only under the build tag `manual`, because the Markdown parser
// that it needs would slow every start.
package manual

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/gems-archive/gems/internal/completion"
)

// Main writes under the share folder that is the program's one argument, and exits.
func Main(root *cobra.Command) {
	if err := write(root, os.Args[len(os.Args)-1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func write(root *cobra.Command, share string) error {
	places := map[string]string{
		"bash": "bash-completion/completions/%s", "zsh": "zsh/site-functions/_%s", "fish": "fish/vendor_completions.d/%s.fish",
	}
	for _, shell := range completion.Shells {
		file := filepath.Join(share, fmt.Sprintf(places[shell], root.Name()))
		script, err := completion.Script(root, shell)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(file), 0o755)
		}
		if err == nil {
			err = os.WriteFile(file, []byte(script), 0o644)
		}
		if err != nil {
			return err
		}
	}
	pages := filepath.Join(share, "man/man1")
	if err := os.MkdirAll(pages, 0o755); err != nil {
		return err
	}
	root.DisableAutoGenTag = true
	toMarkdown(root)
	return doc.GenManTree(root, &doc.GenManHeader{Source: "gems", Manual: "gems manual"}, pages)
}

// literal keeps patterns such as *.tmp from being read as emphasis.
var literal = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`)

// toMarkdown turns the help, which is plain text with indented tables, into what GenManTree expects.
func toMarkdown(cmd *cobra.Command) {
	var long strings.Builder
	var inTable bool
	for line := range strings.Lines(cmp.Or(cmd.Long, cmd.Short+".")) {
		indented := strings.HasPrefix(line, "  ")
		if indented != inTable {
			long.WriteString("\n")
		}
		if inTable = indented; inTable {
			long.WriteString("  " + line)
		} else {
			long.WriteString(outsideCode(line))
		}
	}
	// GenManTree would give each flag's zero value, in place of the name of its argument.
	long.WriteString("\n\n# OPTIONS\n")
	cmd.InitDefaultHelpFlag()
	describe := func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		fmt.Fprintf(&long, "\n**--%s** %s\n: %s\n", flag.Name, literal.Replace(argument), outsideCode(usage))
	}
	cmd.LocalFlags().VisitAll(describe)
	cmd.InheritedFlags().VisitAll(describe)
	cmd.Long = long.String()
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
	cmd.Use += " [flags]"
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
}

func outsideCode(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = literal.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}
