//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"path"
	"time"

	"github.com/gems-archive/gems/internal/tooltest"
)

// visit is an address on gemsd's port, with the words of the script.
type visit struct {
	page string
	// limited visits have a token for the dataset's folder alone, whose totals are not the archive's.
	limited bool
}

var visits = []visit{
	{page: "/healthz"},
	{page: "/metrics"},
	{page: "/"},
	{page: "/stores"},
	{page: "/problems"},
	{page: "/history?period=year"},
	{page: "/files"},
	{page: "/files?path=$FOLDER"},
	{page: "/files?match=size>1GB"},
	{page: `/files?match=name=="00000001.dat"`},
	{page: "/file?path=$FILE"},
	{page: "/lineage.svg?path=$FILE"},
	{page: "/download?path=$FILE"},
	{page: "/results"},
	{page: "/savings"},
	{page: "/links"},
	{page: "/streams"},
	{page: "/", limited: true},
	{page: "/problems", limited: true},
	{page: "/files", limited: true},
	{page: "/files?match=size>1GB", limited: true},
}

func (v visit) label() string {
	label := step{line: v.page}.label()
	if v.limited {
		label += ", with a token for one folder"
	}
	return label
}

// pages times every visit on each archive, and reports a table.
func (b *bench) pages(ctx context.Context, archives []*gems, names []string) (failures error) {
	table := [][]string{{"Page, in ms"}, {"---"}}
	for _, v := range visits {
		table = append(table, []string{v.label()})
	}
	for n, g := range archives {
		took, err := b.playVisits(ctx, g)
		if failures = errors.Join(failures, err); err != nil {
			continue
		}
		table[0], table[1] = append(table[0], names[n]), append(table[1], "--:")
		slowest := 0
		for i := range visits {
			if table[i+2] = append(table[i+2], millis(took[i])); took[i] > took[slowest] {
				slowest = i
			}
		}
		b.report.add(rowCommands, within(names[n]+": slowest page, "+visits[slowest].label(), took[slowest], goalPageMillis))
	}
	b.report.note(tableText(table))
	return failures
}

// playVisits returns each visit's median time. It leaves the configuration without a port, as it was.
func (b *bench) playVisits(ctx context.Context, g *gems) (took []time.Duration, err error) {
	address, err := tooltest.FreeAddress()
	if err != nil {
		return nil, err
	}
	g.settings = object{"listen": address}
	defer func() {
		g.settings = nil
		err = errors.Join(err, g.stop(), g.writeConfig())
	}()
	if err := cmp.Or(g.writeConfig(), g.startDaemon(ctx)); err != nil {
		return nil, err
	}
	for _, v := range visits {
		var seconds []float64
		for range b.runs {
			one, err := v.time(ctx, g, address)
			if err != nil {
				return nil, err
			}
			seconds = append(seconds, one.Seconds())
		}
		took = append(took, time.Duration(median(seconds)*float64(time.Second)))
	}
	return took, nil
}

// time has a new token each time, because the dashboard keeps slow answers for the token that asked.
func (v visit) time(ctx context.Context, g *gems, address string) (took time.Duration, err error) {
	const token = "visitor"
	flags := []string{"--rights", "admin"}
	if v.limited {
		flags = []string{"--rights", "read", "--path", archivePath}
	}
	who, err := g.newVisitor(ctx, address, token, flags...)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, run(g.command(context.WithoutCancel(ctx), "token", "revoke", token))) }()
	file := scriptFile()
	page, err := url.Parse(os.Expand(v.page, func(word string) string { return map[string]string{"FILE": file, "FOLDER": path.Dir(file)}[word] }))
	if err := cmp.Or(err, who.signIn(ctx, "/files")); err != nil {
		return 0, err
	}
	page.RawQuery = page.Query().Encode()
	began := time.Now()
	_, err = who.get(ctx, page.String())
	return time.Since(began), err
}
