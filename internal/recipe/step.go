package recipe

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/lazy"
)

// checkStep refuses a step that cannot work, and returns it in a form that equal steps share.
func checkStep(step client.Step) (client.Step, error) {
	if err := cmp.Or(journal.CheckStep(step), step.Meta.Validate()); err != nil {
		return step, client.Errorf(client.CodeUsage, "%v", err)
	}
	step.Inputs, step.Outputs = outermost(step.Inputs), outermost(step.Outputs)
	step.Env = slices.Clone(step.Env)
	slices.SortStableFunc(step.Env, func(a, b string) int { return cmp.Compare(envName(a), envName(b)) })
	for _, pair := range step.Env {
		if !strings.Contains(pair, "=") || !identifier().MatchString(envName(pair)) {
			return step, client.Errorf(client.CodeUsage, "%.60q is not NAME=VALUE with a name of letters, digits and _", envName(pair))
		}
	}
	if step.Tools != "" && holdsAny(step.Tools, step.Outputs) {
		return step, client.Errorf(client.CodeUsage, "an output lies inside the tools %q, which a command may not change; write it elsewhere", step.Tools)
	}
	for _, in := range read(step) {
		if out, inside := enclosing(step.Outputs, in); inside {
			return step, client.Errorf(client.CodeUsage, "%q is read, and is also the output %q or lies inside it, which is a cycle; write the output elsewhere", in, out)
		}
	}
	return step, nil
}

var identifier = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)

func envName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name
}

// environment has the parameters whose keys can be names, and then the step's own.
func environment(step client.Step) (env []string) {
	for key, value := range step.Meta.Pairs() {
		if identifier().MatchString(key) && !executor.Reserved(key) && !strings.Contains(value, "\x00") {
			env = append(env, key+"="+value)
		}
	}
	return append(env, step.Env...)
}

// read lists a step's inputs and then its tools.
func read(step client.Step) []client.Path {
	if step.Tools == "" {
		return step.Inputs
	}
	return append(slices.Clone(step.Inputs), step.Tools)
}

// outermost sorts paths, and drops those that another covers.
func outermost(paths []client.Path) []client.Path {
	sorted := slices.Compact(slices.Sorted(slices.Values(paths)))
	return slices.DeleteFunc(slices.Clone(sorted), func(p client.Path) bool {
		_, inside := enclosing(sorted, p.Parent())
		return inside
	})
}

// enclosing finds among sorted paths the one that is this path or a folder around it.
func enclosing(sorted []client.Path, path client.Path) (client.Path, bool) {
	for ; path != ""; path = path.Parent() {
		if _, found := slices.BinarySearch(sorted, path); found {
			return path, true
		}
	}
	return "", false
}
