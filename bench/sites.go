//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gems-archive/gems/internal/netlab"
)

const (
	// controlRate is that of the control host's links. A run in which it takes in
	// more than mostControlShare of the data fails, so they add nothing to a layout.
	controlRate      = 10 * netlab.MB
	mostControlShare = 0.05
	// trickle joins the sites that a layout does not.
	trickle = 0.5 * netlab.MB
)

// course is a network with data at some sites, on which ways of moving it are timed.
type course struct {
	layout netlab.Layout
	// from are the sites or stores that have the data, and to the sites that want it.
	from, to []string
}

// contender is one way of moving the data.
type contender struct {
	name string
	// routing is gemsd's setting of that name.
	routing netlab.Settings
	// move, if set, replaces gemsctl replicate. It returns a check of its result.
	move func(ctx context.Context, c *netlab.Cluster, l lot) (check func() error, err error)
	// serve is set for a peer, which takes its data from a server of its own.
	serve func(ctx context.Context, c *netlab.Cluster, data dataset) error
}

func (e contender) isPeer() bool { return e.serve != nil }

// lot is the data of one run. No two share a blob, since one that has arrived is never sent again.
type lot struct {
	dataset
	path  string
	blobs netlab.Blobs
}

// heat is the seconds of every run, by contender.
type heat map[string][]float64

// stock starts a course with a lot of each shape in the archive, and then adds the other stores.
func (b *bench) stock(ctx context.Context, a *arena, k course, shapes []shape) (_ *netlab.Cluster, lots []lot, err error) {
	k.layout.Rest, k.layout.Links = trickle, slices.Clone(k.layout.Links)
	for _, site := range k.layout.Sites {
		k.layout.Links = append(k.layout.Links, link(netlab.Control, site.Name, controlRate))
	}
	// Until all is in place, rules deal each lot's folders out to the sources.
	var rules []netlab.Settings
	for i := 0; i < topFolders && len(k.from) > 1; i++ {
		rules = append(rules, netlab.Settings{"name": fmt.Sprint("d", i), "match": []string{fmt.Sprintf("*/d%d/**", i)}, "copies": 1, "stores": []string{k.from[i%len(k.from)] + "1"}})
	}
	rules = append(rules, netlab.Settings{"name": "all", "copies": 1})
	c, err := netlab.Start(ctx, b.bin, filepath.Join(a.dir, "lab"), k.layout, netlab.Settings{"rules": rules}, k.from...)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	for i, s := range shapes {
		l := lot{path: fmt.Sprint("lot", i)}
		s.batch = uint64(i + 1)
		if l.dataset, err = s.create(ctx, filepath.Join(a.dir, l.path)); err != nil {
			return nil, nil, err
		}
		l.blobs, err = c.Put(ctx, l.root, l.path)
		if err = errors.Join(err, os.RemoveAll(l.root)); err != nil {
			return nil, nil, err
		}
		lots = append(lots, l)
	}
	delete(c.Settings, "rules")
	if err := errors.Join(c.Shape(), c.Configure(ctx, k.to...)); err != nil {
		return nil, nil, err
	}
	began := time.Now()
	err = c.Measure(ctx)
	b.progress("%s: probed the links in %.1f s", a.name, time.Since(began).Seconds())
	return c, lots, err
}

// contend times each contender on the arena's data.
func (b *bench) contend(ctx context.Context, a *arena, k course, field ...contender) (heat, error) {
	heats, err := b.contendOn(ctx, a, k, []shape{a.shape}, field)
	if err != nil {
		return nil, err
	}
	return heats[0], nil
}

// contendOn times each contender on each shape, each round in the opposite order to the last.
func (b *bench) contendOn(ctx context.Context, a *arena, k course, shapes []shape, field []contender) ([]heat, error) {
	field = slices.DeleteFunc(field, func(e contender) bool { return e.isPeer() && !slices.Contains(b.peers, e.name) })
	own := slices.DeleteFunc(slices.Clone(field), contender.isPeer)
	c, lots, err := b.stock(ctx, a, k, slices.Repeat(shapes, len(own)*b.runs))
	if err != nil {
		return nil, err
	}
	defer c.Close()
	for _, e := range field {
		if e.isPeer() {
			if err := e.serve(ctx, c, a.data); err != nil {
				return nil, err
			}
		}
	}
	var heats []heat
	for range shapes {
		heats = append(heats, heat{})
	}
	for round := range b.runs {
		for _, e := range field {
			if err := e.configure(ctx, c); err != nil {
				return nil, err
			}
			for _, times := range heats {
				l := lot{dataset: a.data}
				if !e.isPeer() {
					l, lots = lots[0], lots[1:]
				}
				seconds, err := b.timeMove(ctx, c, k, e, l)
				if err != nil {
					return nil, fmt.Errorf("%s: %w\n%s", e.name, err, c.Logs())
				}
				times[e.name] = append(times[e.name], seconds)
				b.progress("%s, %s, run %d: %.3f s", a.name, e.name, round+1, seconds)
			}
		}
		slices.Reverse(field)
	}
	return heats, nil
}

// configure gives gemsd the contender's setting, unless it has that already. For a
// peer it stops gemsd, whose probes would take some of the links.
func (e contender) configure(ctx context.Context, c *netlab.Cluster) error {
	if e.isPeer() {
		c.Stop(netlab.Control)
		return nil
	}
	if now, _ := c.Settings["routing"].(netlab.Settings); c.Runs(netlab.Control) && maps.Equal(e.routing, now) {
		return nil
	}
	if c.Settings["routing"] = e.routing; e.routing == nil {
		delete(c.Settings, "routing")
	}
	return c.Configure(ctx)
}

func (b *bench) timeMove(ctx context.Context, c *netlab.Cluster, k course, e contender, l lot) (float64, error) {
	if e.move == nil {
		e.move = k.replicate
	}
	before, err := c.Traffic()
	if err != nil {
		return 0, err
	}
	var check func() error
	seconds, err := b.timedWarm(func() (err error) {
		check, err = e.move(ctx, c, l)
		return err
	})
	if err != nil {
		return 0, err
	}
	after, err := c.Traffic()
	if err != nil {
		return 0, err
	}
	b.progress("bytes between sites: %v", after.Since(before))
	if carried := after.Into(netlab.Control); float64(carried) > mostControlShare*float64(l.bytes()*int64(b.shrink)) {
		return 0, fmt.Errorf("the control host took in %d bytes of %d", carried, l.bytes())
	}
	return seconds, check()
}

// timedWarm is timed, but leaves the page cache alone: a dozen hosts share it here, and
// would all load their programs again. Stores are read past it in any case.
func (b *bench) timedWarm(work func() error) (float64, error) {
	warm := *b
	warm.cold = false
	return warm.timed(work)
}

// destinations are the flags that name them.
func (k course) destinations() (flags []string) {
	for _, site := range k.to {
		flags = append(flags, "--to", site)
	}
	return flags
}

func (k course) replicate(ctx context.Context, c *netlab.Cluster, l lot) (func() error, error) {
	return func() error { return k.check(c, l) }, c.Run(ctx, nil, append([]string{"replicate", l.path, "--tradeoff", "1"}, k.destinations()...)...)
}

func (k course) check(c *netlab.Cluster, l lot) (err error) {
	for _, site := range k.to {
		err = errors.Join(err, c.Check(l.blobs, c.StoresOf(site)...))
	}
	return err
}

// rclone copies the same amount to each destination at once, over the direct links.
func (k course) rclone() contender {
	const port = ":8080"
	source := k.from[0] + "1"
	config := func(c *netlab.Cluster) string { return "--config=" + filepath.Join(c.Dir, "rclone.conf") }
	// Plain HTTP is the least work for rclone.
	serve := func(ctx context.Context, c *netlab.Cluster, data dataset) error {
		if err := c.Launch(source, "rclone", "rclone", config(c), "serve", "http", "-v", "--addr", c.Address(source)+port, data.root); err != nil {
			return err
		}
		return netlab.Await(ctx, "rclone serves", func() (bool, error) {
			said, err := os.ReadFile(c.LogFile("rclone"))
			return bytes.Contains(said, []byte("started on")), err
		})
	}
	return contender{name: "rclone", serve: serve, move: func(ctx context.Context, c *netlab.Cluster, l lot) (func() error, error) {
		folder := func(site string) string { return filepath.Join(c.Dir, "rclone-"+site) }
		err := spread(ctx, len(k.to), func(_, i int) error {
			return run(c.Command(ctx, c.StoresOf(k.to[i])[0], slices.Concat([]string{"rclone", config(c)}, rcloneFlags,
				[]string{"copy", "--no-check-dest", "--http-url", "http://" + c.Address(source) + port, ":http:", folder(k.to[i])})...))
		})
		return func() (err error) {
			for _, site := range k.to {
				err = errors.Join(err, l.checkCopy(ctx, folder(site)), os.RemoveAll(folder(site)))
			}
			return err
		}, err
	}}
}

// against judges gems by how many times as long another contender took.
func (h heat) against(name, other string, goal float64) result {
	r := result{Name: name, Unit: unitSpeedUp, Goal: goal, Seconds: map[string][]float64{nameGems: h[nameGems]}}
	if r.Seconds[other] = h[other]; len(h[other]) == 0 {
		return r
	}
	if !slices.Contains(columns, other) {
		r.Name += fmt.Sprintf(" (%s s)", formatSeconds(median(h[other])))
	}
	r.Value = median(h[other]) / median(h[nameGems])
	r.Met = r.Value >= goal
	return r
}

// readings is an endless table of measurements, as instruments write them.
type readings struct {
	random *rand.Rand
	row    int
	line   []byte
}

func (r *readings) Read(p []byte) (n int, _ error) {
	for n < len(p) {
		if len(r.line) == 0 {
			r.row++
			r.line = fmt.Appendf(nil, "%s,station-%02d,%.1f,%.0f,%s\n", time.Unix(1.7e9+int64(r.row/20), 0).UTC().Format(time.RFC3339), r.row%20,
				20+r.random.NormFloat64(), 1013+3*r.random.NormFloat64(), []string{"ok", "ok", "ok", "calibrating"}[r.random.IntN(4)])
		}
		copied := copy(p[n:], r.line)
		n, r.line = n+copied, r.line[copied:]
	}
	return n, nil
}
