package journal

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

// Made ties a file to the recipe that makes it.
type Made struct {
	Recipe client.FileID `json:"recipe"`
	// Output is the file's path when the recipe has run. A move does not change it.
	Output client.Path  `json:"output"`
	Proof  client.Proof `json:"proof,omitzero"`
}

// Recipe is how files were made. One without a command pins a folder's contents,
// so that the many recipes which read that folder need not each list them.
type Recipe struct {
	client.Step
	// Pins has the inputs and then the tools, or the folder's contents in order of path.
	Pins []client.Pin `json:"pins,omitempty"`
	// Files counts what the command made, folders left out.
	Files   int     `json:"files,omitzero"`
	Seconds float64 `json:"seconds,omitzero"`
	// Described says that gems was told of the run, and did not see it.
	Described bool `json:"described,omitzero"`
	// Programs is a digest of the host programs that the command named when it was run.
	Programs string `json:"programs,omitzero"`
	// Tried is the host as it was at the last trial that needed it.
	Tried Host `json:"tried,omitzero"`
}

// Host has digests of the programs that a command names, and of all that is installed.
type Host struct {
	Programs  string `json:"programs"`
	Installed string `json:"installed"`
}

// IsFolder reports whether it only pins a folder's contents.
func (r *Recipe) IsFolder() bool { return len(r.Command) == 0 }

// Key is equal for recipes that do the same with the same contents.
func (r *Recipe) Key() blob.Hash {
	text := fmt.Appendf(nil, "%q %q %q %q %q %q %q %t\n", r.Command, r.Program, r.Programs, r.Env, string(r.Meta), r.Outputs, r.Tools, r.Sealed)
	for _, p := range r.Pins {
		text = fmt.Appendf(text, "%q %s %s %t %q\n", p.Path, p.Kind, p.SHA256, p.Executable, p.Target)
	}
	return blob.Sum(text)
}

// Needs lists the records that it cannot run without. A pin describes a link or
// an empty file in full.
func (r *Recipe) Needs() []client.FileID {
	var ids []client.FileID
	for _, p := range r.Pins {
		if p.Kind == client.KindFile && p.Size > 0 || p.Kind == client.KindFolder && !r.IsFolder() {
			ids = append(ids, p.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// CheckStep refuses what a recipe could not hold.
func CheckStep(s client.Step) error {
	size := len(s.Program)
	for _, word := range slices.Concat(s.Command, s.Env, []string{s.Program}) {
		if size += len(word) + 1; !utf8.ValidString(word) || strings.Contains(word, "\x00") {
			return fmt.Errorf("%.60q is not UTF-8 text; put the command into a script, and store that as an input", word)
		}
	}
	switch {
	case len(s.Command) == 0 || s.Command[0] == "":
		return errors.New("there is no command; give one after --")
	case size > client.MaxCommandBytes:
		return fmt.Errorf("the command has %d bytes and the limit is %d; put it into a script, and store that as an input", size, client.MaxCommandBytes)
	case len(s.Outputs) == 0:
		return errors.New("there is no output; name one with --out")
	case max(len(s.Inputs), len(s.Outputs)) > client.MaxRecipePaths:
		return fmt.Errorf("it names %d inputs or outputs and the limit is %d; name their folder", max(len(s.Inputs), len(s.Outputs)), client.MaxRecipePaths)
	case s.Sealed && s.Tools == "":
		return errors.New("a sealed run has no program unless --tools names one")
	case !IsDuration(s.TimeoutSeconds):
		return errors.New("its time limit is impossible")
	}
	for _, path := range slices.Concat(s.Inputs, s.Outputs) {
		if path == "" {
			return errors.New("an input or output is the archive's root; name a file or folder in it")
		}
		if err := path.Validate(); err != nil {
			return err
		}
	}
	if s.Tools != "" {
		return s.Tools.Validate()
	}
	return nil
}

// IsDuration reports whether a recipe can hold this time, which is up to a century.
func IsDuration(seconds float64) bool { return seconds >= 0 && seconds <= math.MaxUint32 }

func (r *Recipe) validate() error {
	if !IsDuration(r.Seconds) || len(r.Pins) > client.MaxRecipeFiles {
		return errors.New("a recipe has an impossible run time or too many inputs")
	}
	for _, p := range r.Pins {
		if err := CheckInfo(client.FileInfo{Path: p.Path, Kind: p.Kind, Target: p.Target}); err != nil || p.Size < 0 {
			return errors.Join(errors.New("a recipe has an impossible input"), err)
		}
	}
	if r.IsFolder() {
		return nil
	}
	return CheckStep(r.Step)
}

// validateRecipe checks the parts of a record that have to do with recipes.
func (f *File) validateRecipe() error {
	switch {
	case (f.Recipe != nil) != (f.Shelf == client.Recipes):
		return errors.New("a recipe needs a shelf of its own")
	case f.Recipe != nil && (f.Made != Made{} || f.Kind != client.KindFile):
		return errors.New("a recipe is not made by another")
	case f.Evicted && (f.Made.Recipe <= 0 || f.Size == 0 || len(f.Extents) > 0):
		return errors.New("an evicted file needs a recipe, and has no extents")
	case f.Recipe != nil:
		return f.Recipe.validate()
	case f.Made == Made{}:
		return nil
	case f.Made.Recipe <= 0 || !slices.Contains([]client.Proof{client.Untried, client.Sealed, client.OnHost, client.Differs}, f.Made.Proof):
		return errors.New("a file has an impossible recipe or proof")
	}
	return f.Made.Output.Validate()
}

// Weight is roughly the most bytes that the record takes in an entry.
func (f *File) Weight() int {
	const fixed, extent, pin, escaping = 400, 120, 200, 3
	weight := fixed + extent*len(f.Extents) + len(f.Meta) + escaping*(len(f.Path)+len(f.Target)+len(f.Made.Output))
	if f.Recipe != nil {
		for _, word := range slices.Concat(f.Recipe.Command, f.Recipe.Env) {
			weight += escaping * len(word)
		}
		for _, path := range f.Recipe.Outputs {
			weight += escaping * len(path)
		}
		for _, p := range f.Recipe.Pins {
			weight += pin + escaping*(len(p.Path)+len(p.Target))
		}
		weight += len(f.Recipe.Meta)
	}
	return weight
}
