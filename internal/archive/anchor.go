package archive

import (
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Anchor picks, of the paths that a recipe tells of, the one whose rule allows the
// fewest stores. The recipe and its log are kept under that rule. It fails if they
// would still reach a store that another of the rules does not allow.
func (s *Survey) Anchor(paths []client.Path) (anchor client.Path, rule string, err error) {
	allowed := map[string]policies.Set{}
	for _, path := range paths {
		name := s.Rules.ForFile(string(path))
		if _, known := allowed[name]; !known {
			if allowed[name] = s.Need(policies.Demand{Rule: name}).Allowed; rule == "" || allowed[name].Len() < allowed[rule].Len() {
				anchor, rule = path, name
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(allowed)) {
		if !allowed[rule].Without(allowed[name]).Empty() {
			err = client.Errorf(client.CodeUsage, "the recipe would tell of files under rules %s and %s, and each allows a store that the other does not; "+
				"put the outputs under a rule that allows only stores which both allow", rule, name)
		}
	}
	return anchor, rule, err
}

// Told lists the paths that a recipe tells of. A folder stands for the anchor of its contents.
func Told(recipe *journal.Recipe, find func(client.FileID) (metadb.Record, bool)) []client.Path {
	var paths []client.Path
	for _, p := range recipe.Pins {
		if p.Kind != client.KindFolder {
			paths = append(paths, p.Path)
		} else if folder, known := find(p.ID); known && !recipe.IsFolder() {
			paths = append(paths, folder.Path)
		}
	}
	return paths
}

// reanchor follows a change of rules for the recipes. Those that pin folders are
// older than their readers, and so come first.
func (w *writer) reanchor() error {
	const page = 256
	for after, more := client.FileID(0), true; more; {
		if err := w.amend(func(m *Amendment) error {
			recipes := m.Reader.RecipesAfter(after, page)
			for _, f := range recipes {
				paths := []client.Path{f.Path}
				for _, product := range m.Reader.Products(f.ID) {
					paths = append(paths, product.Made.Output)
				}
				// Where no rule fits them all, the narrowest is the best there is.
				if anchor, rule, _ := m.Anchor(append(paths, Told(f.Recipe, m.Record)...)); anchor != f.Path {
					f.Path, f.Rule = anchor, rule
					m.Write(f)
				}
				after = f.ID
			}
			more = len(recipes) == page
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
