//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/netlab"
)

const (
	rowRoutes, rowShift, rowBroadcast = "routes", "routes-shift", "broadcast"
	rowSite, rowEstimate, rowCompress = "site", "estimate", "compress"

	goalRoutes, goalShift, goalBroadcast, goalFiveNodes, goalCompress = 2.5, 1.5, 3, 4, 2
	// In percent.
	goalOfMaxFlow, goalSharing, goalRandom = 90, 10, 3

	mb = netlab.MB
)

// bulk is so many MiB in large files, and crumbs about as many in small ones.
func bulk(size int64) shape { return shape{files: 4, size: size * mib / 4} }
func crumbs(size int) shape { return shape{files: size * mib / 32_000, size: 32_000} }

// bothSizes times a field on small files and on the arena's large ones, and reports each as judge has it.
func (b *bench) bothSizes(ctx context.Context, a *arena, k course, field []contender, judge func(name string, times heat) result) error {
	heats, err := b.contendOn(ctx, a, k, []shape{crumbs(int(a.data.bytes() / mib)), a.shape}, field)
	for i, times := range heats {
		b.report.add(rowSite, judge(a.name+[]string{", small", ", large"}[i], times))
	}
	return err
}

func (b *bench) siteJobs() []job {
	var jobs []job
	add := func(row, name string, s shape, run func(context.Context, *arena) error) {
		jobs = append(jobs, job{scenario: scenario{name: name, shape: s}, rows: []string{row}, run: run,
			networked: true, withRclone: row == rowRoutes || row == rowBroadcast})
	}
	add(rowRoutes, "three-paths", bulk(96), b.routes)
	add(rowShift, "shifting-paths", bulk(64), b.shift)
	add(rowBroadcast, "narrow-uplink", bulk(96), b.broadcast)
	six := shape{files: 6, size: 5 * mib}
	add(rowSite, "send", six, b.fiveNodes(course{cappedSites("a", "b"), []string{"a"}, []string{"b"}}))
	add(rowSite, "gather", six, b.fiveNodes(course{cappedSites("a", "b", "c", "d"), []string{"a", "b", "c"}, []string{"d"}}))
	add(rowSite, "share", bulk(20), b.share)
	for _, e := range estimateCourses {
		add(rowEstimate, "priced-"+e.name, e.shape, func(ctx context.Context, a *arena) error { return b.estimate(ctx, a, e) })
	}
	text := bulk(32)
	text.text = true
	add(rowCompress, "text-narrow", text, b.compress)
	add(rowCompress, "random-wide", bulk(256), b.compress)
	return jobs
}

// lone is sites with one node and one store each.
func lone(names ...string) (sites []netlab.Site) {
	for _, name := range names {
		sites = append(sites, netlab.Site{Name: name, Nodes: 1, Stores: 1})
	}
	return sites
}

func link(a, b string, rate netlab.Rate) netlab.Link { return netlab.Link{A: a, B: b, Rate: rate} }

// meshed joins every pair of sites.
func meshed(rate netlab.Rate, sites ...string) (links []netlab.Link) {
	for i, a := range sites {
		for _, b := range sites[:i] {
			links = append(links, link(a, b, rate))
		}
	}
	return links
}

// threePaths goes from a to b directly, and by way of r and of s.
func threePaths(direct, relayed netlab.Rate) course {
	return course{from: []string{"a"}, to: []string{"b"}, layout: netlab.Layout{Sites: lone("a", "b", "r", "s"),
		Links: []netlab.Link{link("a", "b", direct), link("a", "r", relayed), link("r", "b", relayed), link("a", "s", relayed), link("s", "b", relayed)}}}
}

func (b *bench) routes(ctx context.Context, a *arena) error {
	const each = 8 * mb
	k := threePaths(each, each)
	times, err := b.contend(ctx, a, k, contender{name: nameGems}, k.rclone())
	if err != nil {
		return err
	}
	b.report.add(rowRoutes, times.against(a.name+": against the direct link", "rclone", goalRoutes))
	share := 100 * float64(a.data.bytes()) / median(times[nameGems]) / (3 * each).Payload()
	b.report.add(rowRoutes, result{Name: a.name + ": of the maximum flow, less TCP's headers", Value: share, Unit: unitPercent, Goal: goalOfMaxFlow, Met: share >= goalOfMaxFlow})
	return nil
}

func (b *bench) shift(ctx context.Context, a *arena) error {
	const widest = 10 * mb
	k := threePaths(widest, 8*mb)
	move := func(ctx context.Context, c *netlab.Cluster, l lot) (func() error, error) {
		var check func() error
		before, err := c.Received("b1")
		if err != nil {
			return nil, err
		}
		both, running := errgroup.WithContext(ctx)
		both.Go(func() error {
			err := netlab.Await(running, "half has arrived", func() (bool, error) {
				now, err := c.Received("b1")
				return now-before > l.bytes()/2, err
			})
			return cmp.Or(err, c.SetLink("a", "b", widest/10))
		})
		both.Go(func() (err error) {
			check, err = k.replicate(running, c, l)
			return err
		})
		// The next run starts from the mended link, and knows of it.
		return func() error { return errors.Join(check(), c.Measure(ctx)) }, both.Wait()
	}
	times, err := b.contend(ctx, a, k, contender{name: nameGems, move: move},
		contender{name: "fixed", move: move, routing: netlab.Settings{"replan": false}},
		contender{name: "single", move: move, routing: netlab.Settings{"paths": 1}})
	if err != nil {
		return err
	}
	b.report.add(rowShift, times.against(a.name+": against fixed shares", "fixed", goalShift))
	b.report.add(rowShift, times.against(a.name+": against one path, replanned", "single", goalShift))
	return nil
}

func (b *bench) broadcast(ctx context.Context, a *arena) error {
	k := course{from: []string{"a"}, to: []string{"b", "c", "d", "e"},
		layout: netlab.Layout{Sites: lone("a", "b", "c", "d", "e"), Links: meshed(50*mb, "a", "b", "c", "d", "e")}}
	k.layout.Sites[0].Uplink = 20 * mb
	times, err := b.contend(ctx, a, k, contender{name: nameGems}, k.rclone())
	if err == nil {
		b.report.add(rowBroadcast, times.against(a.name+": to four sites", "rclone", goalBroadcast))
	}
	return err
}

// cappedSites have one store each, and five nodes that reach other sites at a thirtieth of local speed.
func cappedSites(names ...string) netlab.Layout {
	const local = 90 * mb
	layout := netlab.Layout{Links: meshed(netlab.Unshaped, names...)}
	for _, name := range names {
		layout.Sites = append(layout.Sites, netlab.Site{Name: name, Nodes: 5, Stores: 1, Local: local, NodeCap: local / 30})
	}
	return layout
}

func (b *bench) fiveNodes(k course) func(context.Context, *arena) error {
	return func(ctx context.Context, a *arena) error {
		field := []contender{{name: nameGems}, {name: "one", routing: netlab.Settings{"nodes": 1}}}
		return b.bothSizes(ctx, a, k, field, func(name string, times heat) result {
			return times.against(name+": five nodes against one", "one", goalFiveNodes)
		})
	}
}

// share has four nodes read, at once, what a fifth of their site holds. They have no file system in common.
func (b *bench) share(ctx context.Context, a *arena) error {
	k := course{cappedSites("a"), []string{"a1"}, []string{"a"}}
	// Four readers at the others' local speed would measure the processors.
	k.layout.Sites[0].Stores, k.layout.Sites[0].Local, k.layout.Sites[0].NodeCap = 5, 24*mb, 24*mb/30
	move := func(ctx context.Context, c *netlab.Cluster, l lot) (func() error, error) {
		readers := c.StoresOf("a")[1:]
		folder := func(i int) string { return filepath.Join(c.Dir, readers[i], l.path) }
		err := spread(ctx, len(readers), func(_, i int) error { return c.RunOn(ctx, readers[i], "get", l.path, folder(i)) })
		return func() error {
			return spread(ctx, len(readers), func(_, i int) error { return cmp.Or(l.checkCopy(ctx, folder(i)), c.Check(l.blobs, readers[i])) })
		}, err
	}
	ways := []string{"memory", "direct", "swarm"}
	field := []contender{{name: nameGems, move: move}}
	for _, way := range ways {
		field = append(field, contender{name: way, move: move, routing: netlab.Settings{"sharing": way}})
	}
	return b.bothSizes(ctx, a, k, field, func(name string, times heat) result {
		best := slices.MinFunc(ways, func(a, b string) int { return cmp.Compare(median(times[a]), median(times[b])) })
		return times.against(name+": against the best fixed way, "+best, best, 100.0/(100+goalSharing))
	})
}

func (b *bench) compress(ctx context.Context, a *arena) error {
	rate, goal := 100*mb, 100.0/(100+goalRandom)
	if a.shape.text {
		rate, goal = 4*mb, goalCompress
	}
	k := course{netlab.Layout{Sites: lone("a", "b"), Links: meshed(rate, "a", "b")}, []string{"a"}, []string{"b"}}
	times, err := b.contend(ctx, a, k, contender{name: nameGems}, contender{name: "plain", routing: netlab.Settings{"compress": false}})
	if err == nil {
		b.report.add(rowCompress, times.against(a.name+": against no compression", "plain", goal))
	}
	return err
}
