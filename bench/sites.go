//go:build linux

package main

import (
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

// controlRate is the link between sites that a layout does not join, and so that of
// the control host: enough for its orders, and of no use for data.
const controlRate = 0.5 * netlab.MB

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
	// peer says that it does not use the archive.
	peer bool
}

// lot is the data of one run. No two share a blob, since one that has arrived is never sent again.
type lot struct {
	dataset
	path  string
	blobs netlab.Blobs
}

// heat is the seconds of every run, by contender.
type heat map[string][]float64

// stock starts a course with one lot in the archive for each name, and then adds the other stores.
func (b *bench) stock(ctx context.Context, a *arena, k course, names []string) (_ *netlab.Cluster, lots map[string]lot, err error) {
	k.layout.Rest = max(k.layout.Rest, controlRate)
	c, err := netlab.Start(ctx, b.bin, filepath.Join(a.dir, "lab"), k.layout, nil, k.from...)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	lots = map[string]lot{}
	for i, name := range names {
		l, s := lot{path: fmt.Sprint("lot", i)}, a.shape
		s.batch = uint64(i + 1)
		if l.dataset, err = s.create(ctx, filepath.Join(a.dir, l.path)); err != nil {
			return nil, nil, err
		}
		if l.blobs, err = c.Put(ctx, l.root, l.path); err != nil {
			return nil, nil, err
		}
		if err := os.RemoveAll(l.root); err != nil {
			return nil, nil, err
		}
		lots[name] = l
	}
	if err := errors.Join(c.Shape(), c.Configure(ctx, k.to...)); err != nil {
		return nil, nil, err
	}
	began := time.Now()
	err = c.Measure(ctx)
	b.progress("%s: probed the links in %.1f s", a.name, time.Since(began).Seconds())
	return c, lots, err
}

// contend times each contender in turn, each round in the opposite order to the last.
func (b *bench) contend(ctx context.Context, a *arena, k course, field ...contender) (heat, error) {
	field = slices.DeleteFunc(field, func(e contender) bool { return e.peer && !slices.Contains(b.peers, e.name) })
	var names []string
	for round := range b.runs {
		for _, e := range field {
			if !e.peer {
				names = append(names, fmt.Sprint(e.name, round))
			}
		}
	}
	c, lots, err := b.stock(ctx, a, k, names)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	times := heat{}
	var routing netlab.Settings
	for round := range b.runs {
		for _, e := range field {
			if !e.peer && !maps.Equal(e.routing, routing) {
				routing = e.routing
				if c.Settings["routing"] = routing; routing == nil {
					delete(c.Settings, "routing")
				}
				if err := c.Configure(ctx); err != nil {
					return nil, err
				}
			}
			l, stocked := lots[fmt.Sprint(e.name, round)]
			if !stocked {
				l.dataset = a.data
			}
			seconds, err := b.timeMove(ctx, c, k, e, l)
			if err != nil {
				return nil, fmt.Errorf("%s: %w\n%s", e.name, err, c.Logs())
			}
			times[e.name] = append(times[e.name], seconds)
			b.progress("%s, %s, run %d: %.3f s", a.name, e.name, round+1, seconds)
		}
		slices.Reverse(field)
	}
	return times, nil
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
	b.progress("bytes between sites: %v", after.Since(before))
	return seconds, errors.Join(err, check())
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
	served := false
	return contender{name: "rclone", peer: true, move: func(ctx context.Context, c *netlab.Cluster, l lot) (func() error, error) {
		source, config := c.StoresOf(k.from[0])[0], "--config="+filepath.Join(c.Dir, "rclone.conf")
		if !served {
			// Plain HTTP is the least work for rclone. The client's retries cover the server's start.
			if err := c.Launch(source, "rclone", "rclone", config, "serve", "http", "--addr", c.Address(source)+port, l.root); err != nil {
				return nil, err
			}
			served = true
		}
		folder := func(site string) string { return filepath.Join(c.Dir, "rclone-"+site) }
		err := spread(ctx, len(k.to), func(_, i int) error {
			return run(c.Command(ctx, c.StoresOf(k.to[i])[0], slices.Concat([]string{"rclone", config}, rcloneFlags,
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
