package main

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/lazy"
)

// stepFlags is a command with its inputs and outputs, as run and recipe add take it.
type stepFlags struct {
	cmd *cobra.Command
	// lists has each --in and --out, and how many plain arguments came before it.
	lists           []listFlag
	tools           string
	sealed          bool
	meta, env       []string
	timeout         time.Duration
	inputs, outputs []string
	command         []string
	// leading counts the first plain arguments, which are not the step's.
	leading int
}

type listFlag struct {
	into  *[]string
	after int
}

func (f *stepFlags) define(cmd *cobra.Command) {
	f.cmd = cmd
	list := func(into *[]string, flag, usage string) {
		cmd.Flags().Func(flag, usage, func(path string) error {
			*into, f.lists = append(*into, path), append(f.lists, listFlag{into, cmd.Flags().NArg()})
			return nil
		})
	}
	list(&f.inputs, "in", "the archive's files or folders that the command reads: one `PATH` or several")
	list(&f.outputs, "out", "the files or folders that it writes: one `PATH` or several")
	cmd.Flags().StringVar(&f.tools, "tools", "", "the program, unpacked environment or image at `PATH` in the archive")
	cmd.Flags().BoolVar(&f.sealed, "sealed", false, "run with only the tools, and none of the host's programs or settings")
	cmd.Flags().StringArrayVar(&f.meta, "meta", nil, "a parameter `K=V`: metadata for the outputs, and $K for the command")
	cmd.Flags().StringArrayVar(&f.env, "env", nil, "set `NAME=VALUE` for the command; it is stored, so never a secret")
	parsedFlag(cmd, &f.timeout, "timeout", "stop the command after `DURATION` (default recipes.timeout)", config.ParseDuration)
}

// take sorts the plain arguments: those before -- continue the --in or --out before them.
func (f *stepFlags) take(args []string) error {
	dash := f.cmd.ArgsLenAtDash()
	if dash < 0 || dash == len(args) {
		return usagef("the command has to follow --, as in `%s --in a --out b -- cp a b`", f.cmd.CommandPath())
	}
	for i := f.leading; i < dash; i++ {
		path := args[i]
		last := slices.IndexFunc(f.lists, func(l listFlag) bool { return l.after > i })
		if last < 0 {
			last = len(f.lists)
		}
		if last == 0 {
			return usagef("%q follows neither --in nor --out", path)
		}
		*f.lists[last-1].into = append(*f.lists[last-1].into, path)
	}
	f.command = args[dash:]
	return nil
}

// sweep is the values that one parameter takes.
type sweep struct {
	key    string
	values []string
}

var (
	sweepKey = lazy.Regexp(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// inert values mean the same to a shell as to any other program.
	inert = lazy.Regexp(`^[\pL\pN._+:=@/-]+$`)
)

func parseSweeps(typed []string) (sweeps []sweep, err error) {
	runs := 1
	for _, text := range typed {
		key, list, _ := strings.Cut(text, "=")
		s := sweep{key: key}
		for value := range strings.SplitSeq(list, ",") {
			s.values = append(s.values, strings.TrimSpace(value))
		}
		switch runs *= len(s.values); {
		case !sweepKey().MatchString(key) || slices.Contains(s.values, ""):
			return nil, usagef("--sweep %.60q is not K=A,B,C with a name of letters, digits and _, and no empty value", text)
		case slices.ContainsFunc(sweeps, func(other sweep) bool { return other.key == key }):
			return nil, usagef("--sweep names %s twice; list all its values once", key)
		case len(slices.Compact(slices.Sorted(slices.Values(s.values)))) < len(s.values):
			return nil, usagef("--sweep %s lists a value twice", key)
		case runs > client.MaxRuns:
			return nil, usagef("the sweep has more than %d runs, which is the limit; split it", client.MaxRuns)
		}
		sweeps = append(sweeps, s)
	}
	return sweeps, nil
}

// steps makes one step for each combination of the swept values.
func (f *stepFlags) steps(sweeps []sweep) (steps []client.Step, err error) {
	points := [][]string{nil}
	for _, s := range sweeps {
		var wider [][]string
		for _, point := range points {
			for _, value := range s.values {
				wider = append(wider, append(slices.Clone(point), s.key+"="+value))
			}
		}
		points = wider
	}
	for _, point := range points {
		step, err := f.step(point)
		if err != nil {
			return nil, asUsage(err)
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// step puts the parameters in for their names in braces.
func (f *stepFlags) step(point []string) (step client.Step, err error) {
	step = client.Step{Env: f.env, Sealed: f.sealed, TimeoutSeconds: f.timeout.Seconds()}
	point = slices.Concat(f.meta, point)
	if step.Meta, err = client.ParseMeta(point); err != nil {
		return step, err
	}
	var pairs []string
	for _, pair := range point {
		key, value, _ := strings.Cut(pair, "=")
		// ${K} is the shell's, and stays.
		pairs = append(pairs, "${"+key+"}", "${"+key+"}", "{"+key+"}", value)
		for _, word := range f.command {
			whole := word == "{"+key+"}" || slices.Contains(f.inputs, word) || slices.Contains(f.outputs, word)
			if strings.Contains(strings.ReplaceAll(word, "${"+key+"}", ""), "{"+key+"}") && !inert().MatchString(value) && (!whole || followsC(f.command, word)) {
				return step, fmt.Errorf("the value %q cannot be put inside %.60q, where a shell might run it; write \"$%s\" there instead of {%s}", value, word, key, key)
			}
		}
	}
	fill := strings.NewReplacer(pairs...).Replace
	for _, word := range f.command {
		step.Command = append(step.Command, fill(word))
	}
	paths := func(typed []string) (clean []client.Path) {
		for _, text := range typed {
			path, cause := client.CleanPath(fill(text))
			clean, err = append(clean, path), cmp.Or(err, cause)
		}
		return clean
	}
	step.Inputs, step.Outputs, step.Tools = paths(f.inputs), paths(f.outputs), paths([]string{f.tools})[0]
	if program := step.Command[0]; f.tools == "" && !strings.Contains(program, "/") {
		// If it is not here, the executor says where it looked.
		if found, _ := exec.LookPath(program); filepath.IsAbs(found) {
			step.Program = found
		}
	}
	return step, err
}

// followsC reports whether a word is the program itself, or the script of an interpreter.
func followsC(command []string, word string) bool {
	i := slices.Index(command, word)
	return i == 0 || command[i-1] == "-c" || command[i-1] == "-e"
}
