//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const rowCommands = "commands"

// commands times every command and page on a tiny archive, and on the one that scale left
// in --archive, with and without the daemon. The cache is warm.
func (b *bench) commands(ctx context.Context, a *arena) error {
	tree, little := vastTree{filepath.Join(a.dir, "tree"), 1}, b.gemsIn(filepath.Join(a.dir, "tiny"))
	if err := cmp.Or(tree.create(ctx), os.MkdirAll(little.home, 0o750), little.start(ctx), run(little.command(ctx, "put", tree.root, archivePath))); err != nil {
		return err
	}
	archives := []*gems{little}
	if b.archive != "" {
		archives = append(archives, b.gemsIn(b.archive))
	}
	table := [][]string{{"Command, in ms"}, {"---"}}
	for _, s := range script {
		table = append(table, []string{s.label()})
	}
	var failures error
	var names []string
	for _, g := range archives {
		status, err := ask[reply](g.command(ctx, "status"))
		if err != nil {
			return err
		}
		name := fmt.Sprint(status.Files, " files")
		names = append(names, name)
		for _, withDaemon := range []bool{false, true} {
			column := a.caseName(name, withDaemon)
			took, err := b.playScript(ctx, g, a.dir, withDaemon, g != little)
			failures = errors.Join(failures, err)
			table[0], table[1] = append(table[0], strings.TrimPrefix(column, a.name+": ")), append(table[1], "--:")
			slowest := 0
			for i, s := range script {
				if table[i+2] = append(table[i+2], millis(took[i])); s.cost == flat && took[i] > took[slowest] {
					slowest = i
				}
			}
			b.report.add(rowCommands, within(column+": slowest that should not grow, "+script[slowest].label(), took[slowest], goalPageMillis))
		}
	}
	b.report.note(tableText(table) + "\n§ May grow with the archive.")
	missed, err := untimed(ctx, little, nil)
	if len(missed) > 0 {
		b.report.note("Not timed: `" + strings.Join(missed, "`, `") + "`.")
	}
	return errors.Join(failures, err, b.pages(ctx, archives, names))
}

func tableText(table [][]string) string {
	var text strings.Builder
	for _, cells := range table {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	return text.String()
}

func (s step) label() string {
	label := "`" + strings.ReplaceAll(s.line, "$", "") + "`"
	if s.code != 0 {
		label += " (refused)"
	}
	if s.cost == growing || s.cost == bulky {
		label += " §"
	}
	return label
}

func millis(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprint(d.Round(time.Millisecond).Milliseconds())
}

// playScript returns each step's median time, which is zero if it was left out or failed.
func (b *bench) playScript(ctx context.Context, g *gems, scratch string, withDaemon, huge bool) (took []time.Duration, err error) {
	took = make([]time.Duration, len(script))
	if withDaemon {
		if err := g.startDaemon(ctx); err != nil {
			return took, err
		}
		defer func() { err = errors.Join(err, g.stop()) }()
	}
	seconds, failures := make([][]float64, len(script)), make([]error, len(script))
	for round := range b.runs {
		words, err := stageScript(scratch)
		if err != nil {
			return took, err
		}
		for i, s := range script {
			if s.served && !withDaemon || s.cost == bulky && huge || s.once && round > 0 {
				continue
			}
			args := strings.Fields(s.line)
			for j := range args {
				args[j] = os.Expand(args[j], func(name string) string { return words[name] })
			}
			// A pipeline that never ends must not hold up the rest.
			limited, cancel := context.WithTimeout(ctx, 2*time.Minute)
			cmd := g.plain(limited, args...)
			cmd.Stdin = strings.NewReader("a record\n")
			began := time.Now()
			if _, err := output(cmd, s.code); err != nil {
				failures[i] = err
			} else {
				seconds[i] = append(seconds[i], time.Since(began).Seconds())
			}
			cancel()
		}
	}
	for i := range script {
		if len(seconds[i]) > 0 && failures[i] == nil {
			took[i] = time.Duration(median(seconds[i]) * float64(time.Second))
		}
	}
	return took, cmp.Or(ctx.Err(), errors.Join(failures...))
}

// scriptFile is a file that both archives have.
func scriptFile() string {
	name, _ := treeFile(0, 1)
	return path.Join(archivePath, vastTree{folders: 1}.folder(0), name)
}

// stageScript makes what one round needs, and returns the meaning of the script's words.
func stageScript(scratch string) (map[string]string, error) {
	out, err := os.MkdirTemp(scratch, "round")
	if err != nil {
		return nil, err
	}
	source, file := filepath.Join(out, "source"), scriptFile()
	pipeline := fmt.Appendf(nil, "{name: %[1]s, source: {stream: %[1]s/live, from: start}, stages: [{run: cat}], output: %[1]s/piped}", filepath.Base(out))
	return map[string]string{"FILE": file, "FOLDER": path.Dir(file), "SOURCE": source, "NEW": filepath.Base(out), "OUT": out},
		errors.Join(os.Mkdir(source, 0o750),
			os.WriteFile(filepath.Join(source, "a"), []byte(out), 0o640), os.WriteFile(filepath.Join(source, "b"), []byte(out), 0o640),
			os.WriteFile(source+".yaml", pipeline, 0o640), os.WriteFile(source+".csv", []byte("path,temperature\nraw/a,300\n"), 0o640))
}

// untimed names the commands below one that the script lacks. It asks as a shell's completion does.
func untimed(ctx context.Context, g *gems, words []string) (missed []string, err error) {
	out, err := output(g.plain(ctx, slices.Concat([]string{"__complete"}, words, []string{""})...))
	if err != nil {
		return nil, err
	}
	leaf := true
	for line := range strings.Lines(string(out)) {
		if name, _, described := strings.Cut(line, "\t"); described && name != "help" && !strings.HasPrefix(name, "-") {
			below, err := untimed(ctx, g, append(slices.Clip(words), name))
			if missed, leaf = append(missed, below...), false; err != nil {
				return nil, err
			}
		}
	}
	name := strings.Join(words, " ")
	if leaf && !slices.ContainsFunc(script, func(s step) bool { return strings.HasPrefix(s.line+" ", name+" ") }) {
		missed = append(missed, name)
	}
	return missed, nil
}
