package sim

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/policies"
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

// Adopt puts an archive's own stores, rules and files in place of the
// scenario's. Its failures, and its settings, stay.
func Adopt(s config.Scenario, snapshot client.Snapshot) (config.Scenario, error) {
	s.Stores, s.Rules, s.Files, s.Datasets, s.Away = nil, nil, nil, 1, nil
	s.Bandwidth = cmp.Or(snapshot.Bandwidth, s.Bandwidth)
	for _, from := range snapshot.Stores {
		to := config.SimulatedStore(from.Name, time.Duration(from.GraceSeconds*float64(time.Second)))
		if to.Site = from.Site; from.LimitBytes >= 0 {
			to.Capacity = max(from.LimitBytes, 1)
		}
		if s.Stores = append(s.Stores, to); !from.Reachable {
			s.Away = append(s.Away, from.Name)
		}
	}
	for _, r := range snapshot.Rules {
		s.Rules = append(s.Rules, policies.Rule{
			Name: r.Name, Copies: r.Copies, MinCopies: r.MinCopies, Sites: r.Sites, Stores: r.Stores, Derivable: r.Derivable, Value: r.Value,
		})
	}
	var files int64
	for _, b := range snapshot.Batches {
		files += b.Files
	}
	// A large archive's files are packed, so that it takes no longer than a built-in scenario.
	// Where they lie in packs already, more blobs than it has would add time and no truth.
	const fewest, most = 2_000, 20_000
	pack := files/min(max(snapshot.Blobs, fewest), most) + 1
	for _, b := range snapshot.Batches {
		for _, part := range [][2]int64{{b.Files / pack, pack}, {min(b.Files%pack, 1), b.Files % pack}} {
			if part[0] > 0 && len(b.Holders) > 0 {
				s.Files = append(s.Files, config.FileKind{Rule: b.Rule, Count: int(part[0]), Packed: part[1], Size: b.Bytes / b.Files, Stores: b.Holders})
			}
		}
	}
	if len(s.Files) == 0 {
		return s, client.Errorf(client.CodeUsage, "the archive has no files to simulate; put some, or leave out --from-catalog")
	}
	return s, nil
}
