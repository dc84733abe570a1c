//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	nameGems  = "gems"
	nameGemsd = "gemsd"
	nameFloor = "floor"
	// outclassed is how many times slower than another peer one must be on its
	// first run to be spared the rest: it cannot turn out the fastest.
	outclassed = 2
	// maxBitFlipMiB bounds what the repair of one flipped bit may move.
	maxBitFlipMiB = 64
)

var peerNames = []string{"rclone", "restic", "s5cmd", "chirp"}

func (e *entrant) isPeer() bool { return slices.Contains(peerNames, e.name) }

func (e *entrant) can(t task) bool {
	_, ok := e.tool.actions()[t]
	return ok
}

func (b *bench) entrants(a *arena) []*entrant {
	alone, _ := b.enterGems(a, false)
	withDaemon, _ := b.enterGems(a, true)
	field := []*entrant{alone, withDaemon, a.enter(nameFloor, newFloor)}
	if a.protocol == rowChirp {
		field = append(field, a.enter("chirp", newChirpClient))
	} else {
		field = append(field, a.enter("restic", newRestic), a.enter("rclone", func(w *workspace) tool { return rclone{w} }))
	}
	if a.s3 {
		field = append(field, a.enter("s5cmd", func(w *workspace) tool { return s5cmd{w} }))
	}
	return slices.DeleteFunc(field, func(e *entrant) bool { return e.isPeer() && !slices.Contains(b.peers, e.name) })
}

// race compares the tools on every chosen task of a scenario.
func (b *bench) race(ctx context.Context, a *arena) error {
	field := b.entrants(a)
	heats := [][]*entrant{field}
	if needRoom(b.scratch, int64(len(field)*copies+1)*a.shape.diskBytes()) != nil {
		b.report.note(a.name + ": the disk holds one tool's copies at a time, so the tools did not alternate.")
		// gems goes last, so that each of its cases is complete when it ends.
		slices.Reverse(field)
		heats = slices.Collect(slices.Chunk(field, 1))
	}
	for i, heat := range heats {
		err := b.runHeat(ctx, a, heat, field, i == len(heats)-1)
		for _, e := range heat {
			if err = errors.Join(err, e.tool.stop()); err == nil && len(heats) > 1 {
				err = e.leave(ctx)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runHeat takes some of the field through the tasks. The last heat reports.
func (b *bench) runHeat(ctx context.Context, a *arena, heat, field []*entrant, last bool) error {
	for _, t := range tasks {
		if !b.wants(a.rowOf(t)) || !a.includes(t) {
			continue
		}
		if err := b.takeTurns(ctx, t, heat, field); err != nil {
			return err
		}
		if !last {
			continue
		}
		for _, e := range field {
			if (e.name == nameGems || e.name == nameGemsd) && e.can(t) {
				b.report.add(a.rowOf(t), compare(a.caseName(t.name, e.name == nameGemsd), t, e, field))
			}
			if t == taskRepair && e.name == nameGems && a.protocol == "" {
				b.report.add(t.row, flipBit(ctx, a, e))
			}
		}
	}
	return nil
}

// takeTurns times a task several times, each round in the opposite order to the last.
func (b *bench) takeTurns(ctx context.Context, t task, heat, field []*entrant) error {
	order := slices.Clone(heat)
	for round := range b.runs {
		for _, e := range order {
			if !e.can(t) || e.failures[t] != nil || round > 0 && e.isOutclassed(t, field) {
				continue
			}
			seconds, err := b.trial(ctx, e, t)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err != nil:
				e.failures[t] = fmt.Errorf("%s: %w", e.name, err)
			default:
				e.seconds[t] = append(e.seconds[t], seconds)
				b.progress("%s, %s, run %d: %.3f s", t.name, e.name, round+1, seconds)
			}
		}
		slices.Reverse(order)
	}
	return nil
}

func (e *entrant) isOutclassed(t task, field []*entrant) bool {
	return e.isPeer() && len(e.seconds[t]) == 1 && e.seconds[t][0] > outclassed*fastestPeer(t, field)
}

// fastestPeer is infinite if no peer has done the task.
func fastestPeer(t task, field []*entrant) float64 {
	best := math.Inf(1)
	for _, e := range field {
		if e.isPeer() && len(e.seconds[t]) > 0 {
			best = min(best, median(e.seconds[t]))
		}
	}
	return best
}

// compare judges gems by the rule. A failure of any tool voids the case.
func compare(name string, t task, subject *entrant, field []*entrant) result {
	r := result{Name: name, Unit: unitSpeedUp, Goal: goalSpeedUp, Seconds: map[string][]float64{}}
	var err error
	for _, e := range field {
		column := e.name
		if e == subject {
			column = nameGems
		} else if !e.isPeer() && e.name != nameFloor {
			continue
		}
		err = errors.Join(err, e.failures[t])
		if len(e.seconds[t]) > 0 {
			r.Seconds[column] = e.seconds[t]
		}
	}
	if err != nil {
		r.Error = err.Error()
		return r
	}
	own := median(subject.seconds[t])
	if peer := fastestPeer(t, field); !math.IsInf(peer, 1) {
		r.Value = peer / own
	}
	if floor := r.Seconds[nameFloor]; floor != nil {
		r.OverFloor = own / median(floor)
	}
	r.Met = r.Value >= goalSpeedUp || r.OverFloor > 0 && r.OverFloor <= goalOverFloor
	return r
}

func flipBit(ctx context.Context, a *arena, e *entrant) result {
	var moved int64
	err := e.fill(ctx)
	if err == nil {
		moved, err = e.tool.(*gems).healFlippedBit(ctx)
	}
	e.filled = err == nil
	return atMost(a.caseName("moved for one flipped bit", false), float64(moved)/mib, maxBitFlipMiB, err)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
