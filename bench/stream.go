//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

const (
	rowStream      = "stream"
	unitThroughput = unit("MB/s")
	goalThroughput = 150
	streamRecord   = 100
	streamLine     = streamRecord + 1
	nameJetStream  = "jetstream"
	// The peer syncs each record, so it can be given only so many. It is filled for reading without syncs.
	racedPublished, racedRead = 20_000, 500_000
	sustainedRecords          = 5_000_000
)

// lineTool stores lines as a new stream, and gives them back.
type lineTool interface {
	publish(ctx context.Context, stream, from string, count int) error
	subscribe(ctx context.Context, stream, to string, count int) error
}

// lineTimes has the seconds of each run, by tool.
type lineTimes struct{ publish, subscribe map[string][]float64 }

// streams races gemsctl and gemsd against a bare JetStream, and then finds the rate that they sustain.
func (b *bench) streams(ctx context.Context, a *arena) (err error) {
	_, g := b.enterGems(a, true)
	if err := needRoom(b.scratch, int64((copies+3)*sustainedRecords/b.shrink*streamLine)); err != nil {
		return err
	}
	for _, heat := range []struct {
		records        int
		raced, syncing bool
	}{{racedPublished, true, true}, {racedRead, true, false}, {sustainedRecords, false, false}} {
		count := heat.records / b.shrink
		times, err := b.timeLines(ctx, a, g, count, heat.raced, heat.syncing)
		switch label := fmt.Sprintf("%s: %d records", a.name, count); {
		case err != nil:
			return err
		case !heat.raced:
			b.report.add(rowStream, sustained(label+" published while they are sealed", count, times.publish[nameGems]))
			b.report.add(rowStream, sustained(label+" read back", count, times.subscribe[nameGems]))
		case heat.syncing:
			b.report.add(rowStream, againstJetStream(label+" published", times.publish))
		default:
			b.report.add(rowStream, againstJetStream(label+" read back", times.subscribe))
		}
	}
	return nil
}

func sustained(name string, count int, seconds []float64) result {
	rate := float64(count*streamRecord) / 1e6 / median(seconds)
	return result{Name: name, Value: rate, Unit: unitThroughput, Goal: goalThroughput, Met: rate >= goalThroughput, Seconds: map[string][]float64{nameGems: seconds}}
}

func againstJetStream(name string, seconds map[string][]float64) result {
	peer := median(seconds[nameJetStream])
	r := result{Name: fmt.Sprintf("%s; JetStream %s s", name, formatSeconds(peer)), Unit: unitSpeedUp, Goal: goalSpeedUp, Seconds: seconds}
	r.Value = peer / median(seconds[nameGems])
	r.Met = r.Value >= goalSpeedUp
	return r
}

// timeLines gives each run a fresh archive or server, whose log is running before the clock is.
func (b *bench) timeLines(ctx context.Context, a *arena, g *gems, count int, raced, syncing bool) (lineTimes, error) {
	times := lineTimes{map[string][]float64{}, map[string][]float64{}}
	in, out := filepath.Join(a.dir, "lines"), filepath.Join(a.dir, "returned")
	lines := randomLines(count)
	if err := os.WriteFile(in, lines, 0o600); err != nil {
		return times, err
	}
	run := func(name string, tool lineTool) error {
		published, err := b.timedWarm(func() error { return tool.publish(ctx, archivePath, in, count) })
		if err != nil {
			return err
		}
		read, err := b.timedWarm(func() error { return tool.subscribe(ctx, archivePath, out, count) })
		if returned, _ := os.ReadFile(out); err == nil && !bytes.Equal(returned, lines) {
			err = fmt.Errorf("%s gave back other lines than it took", name)
		}
		times.publish[name], times.subscribe[name] = append(times.publish[name], published), append(times.subscribe[name], read)
		b.progress("stream, %d records, %s: published in %.3f s, read in %.3f s", count, name, published, read)
		return errors.Join(err, os.Remove(out))
	}
	turns := []func() error{func() error { return g.withStream(ctx, func() error { return run(nameGems, g) }) }}
	if raced {
		turns = append(turns, func() error {
			return withJetStream(ctx, filepath.Join(a.dir, nameJetStream), syncing, func(peer lineTool) error { return run(nameJetStream, peer) })
		})
	}
	for range b.runs {
		for _, turn := range turns {
			if err := turn(); err != nil {
				return times, err
			}
		}
		slices.Reverse(turns)
	}
	return times, nil
}

// randomLines are the same in every run, and no two are alike.
func randomLines(count int) []byte {
	random, lines := rand.NewChaCha8([32]byte{}), make([]byte, 0, count*streamLine)
	var record [streamRecord / 4 * 3]byte
	for range count {
		_, _ = random.Read(record[:]) // it never fails
		lines = append(base64.StdEncoding.AppendEncode(lines, record[:]), '\n')
	}
	return lines
}

func (g *gems) withStream(ctx context.Context, use func() error) error {
	if err := errors.Join(g.wipe(ctx), g.start(ctx)); err != nil {
		return errors.Join(err, g.stop())
	}
	err := run(g.command(ctx, "stream", "create", archivePath))
	if err == nil {
		err = use()
	}
	return errors.Join(err, g.stop())
}

func (g *gems) publish(ctx context.Context, stream, from string, count int) error {
	lines, err := os.Open(from)
	if err != nil {
		return err
	}
	cmd := g.command(ctx, "stream", "publish", stream)
	cmd.Stdin = lines
	report, err := ask[struct {
		Records int `json:"records"`
	}](cmd)
	return errors.Join(err, lines.Close(), expect("the count of acknowledged records", report.Records, count))
}

func (g *gems) subscribe(ctx context.Context, stream, to string, count int) error {
	lines, err := os.Create(to)
	if err != nil {
		return err
	}
	cmd := g.plain(ctx, "stream", "subscribe", stream, "--from", "start", "--count", fmt.Sprint(count))
	cmd.Stdout, cmd.Stderr = lines, os.Stderr
	return errors.Join(cmd.Run(), lines.Close())
}
