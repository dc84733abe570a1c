//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gems-archive/gems/internal/netlab"
)

// In percent.
const goalTimeError, goalMoneyError = 15, 2

// estimateCourse is a layout drawn from a seed, so that nobody has chosen it to suit the planner.
type estimateCourse struct {
	name         string
	shape        shape
	seed         uint64
	destinations int
	tradeoff     string
}

var estimateCourses = []estimateCourse{
	{"fastest", bulk(96), 1, 1, "1"},
	{"cheapest", crumbs(48), 2, 1, "0"},
	{"two-sites", bulk(64), 3, 2, "0.5"},
}

// draw makes five sites, with links of 3 to 15 MB/s and egress at 1 to 12 cents a GB.
func (e estimateCourse) draw() course {
	random, names := rand.New(rand.NewPCG(e.seed, 7)), []string{"a", "b", "c", "d", "e"}
	k := course{netlab.Layout{Sites: lone(names...), Links: meshed(0, names...)}, names[:1], names[1 : 1+e.destinations]}
	for i := range k.layout.Sites {
		k.layout.Sites[i].Egress = float64(1+random.IntN(12)) / 100
	}
	for i := range k.layout.Links {
		k.layout.Links[i].Rate = netlab.Rate(3+random.IntN(13)) * mb
	}
	return k
}

// estimate compares what replicate foresaw with the clock, and with a bill made from the links' own counters.
func (b *bench) estimate(ctx context.Context, a *arena, e estimateCourse) error {
	k := e.draw()
	var timeErrors, moneyErrors []float64
	var foreseen []float64
	move := func(ctx context.Context, c *netlab.Cluster, l lot) (func() error, error) {
		before, err := c.Traffic()
		if err != nil {
			return nil, err
		}
		var report struct {
			Estimate struct {
				Seconds float64 `json:"seconds"`
				Money   float64 `json:"money"`
			} `json:"estimate"`
		}
		err = c.Run(ctx, &report, append([]string{"replicate", l.path, "--tradeoff", e.tradeoff}, k.destinations()...)...)
		return func() error {
			after, err := c.Traffic()
			if err != nil {
				return err
			}
			billed := bill(k.layout, after.Since(before))
			b.progress("foreseen: %.2f s and %.6f; billed: %.6f", report.Estimate.Seconds, report.Estimate.Money, billed)
			foreseen, moneyErrors = append(foreseen, report.Estimate.Seconds), append(moneyErrors, percentOff(report.Estimate.Money, billed))
			return k.check(c, l)
		}, err
	}
	times, err := b.contend(ctx, a, k, contender{name: nameGems, move: move})
	if err != nil {
		return err
	}
	for i, took := range times[nameGems] {
		timeErrors = append(timeErrors, percentOff(foreseen[i], took))
	}
	judge := func(what string, off []float64, goal float64) {
		b.report.add(rowEstimate, result{Name: fmt.Sprintf("%s: error in %s", a.name, what), Value: median(off), Unit: unitPercent, Goal: goal, Met: median(off) <= goal})
	}
	judge("time", timeErrors, goalTimeError)
	judge("money", moneyErrors, goalMoneyError)
	return nil
}

// bill prices the payload that left each site.
func bill(layout netlab.Layout, traffic netlab.Traffic) (money float64) {
	for _, site := range layout.Sites {
		money += netlab.Rate(traffic.OutOf(site.Name)).Payload() / 1e9 * site.Egress
	}
	return money
}

func percentOff(foreseen, actual float64) float64 { return 100 * math.Abs(foreseen-actual) / actual }
