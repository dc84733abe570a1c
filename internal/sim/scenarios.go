package sim

import (
	"embed"
	"errors"
	"io/fs"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

//go:embed scenarios/*.yaml
var builtIn embed.FS

// BuiltIn names the scenarios that come with gems, the default first.
var BuiltIn = []string{"two-waves", "half-lost", "flaky", "backlog"}

// Load reads a built-in scenario, or else a file. One whose stores and files an
// archive will replace need not have any.
func Load(name string, adopting bool) (config.Scenario, error) {
	if text, err := builtIn.ReadFile("scenarios/" + name + ".yaml"); err == nil {
		return config.ParseScenario(name, text, adopting)
	}
	s, err := config.LoadScenario(name, adopting)
	if errors.Is(err, fs.ErrNotExist) {
		err = client.Errorf(client.CodeUsage, "%q is neither a file nor a built-in scenario (%s)", name, strings.Join(BuiltIn, ", "))
	}
	return s, err
}
