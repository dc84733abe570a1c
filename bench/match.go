//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
)

const (
	rowMatch        = "match"
	matchFiles      = 1_000_000
	goalMatchMillis = 50
)

// sample is one file of the match row, the same in every run.
type sample struct {
	index, protein, temperature, replica, solvent, seed, size int
	energy                                                    float64
	day                                                       time.Time
}

func sampleAt(i int) sample {
	random := rand.New(rand.NewPCG(uint64(i), 0))
	return sample{
		index: i, protein: random.IntN(1000), temperature: 250 + random.IntN(100), replica: random.IntN(50), solvent: random.IntN(20),
		seed: random.IntN(1 << 30), size: 16 + random.IntN(2000), energy: float64(random.IntN(1e8)) / 1000,
		day: time.Date(2020, 1, 1+random.IntN(2000), 0, 0, 0, 0, time.UTC),
	}
}

func (s sample) mtime() time.Time { return s.day.Add(time.Duration(s.seed%86400) * time.Second) }

// describe gives every file a set of its own, which is the worst case.
func (s sample) describe(f *journal.File) (err error) {
	f.Path, f.MTime = client.Path(fmt.Sprintf("%s/run%04d/frame%07d.dat", archivePath, s.index/500, s.index)), s.mtime()
	f.Meta, err = client.ParseMeta([]string{
		fmt.Sprintf("protein=p%03d", s.protein), fmt.Sprint("temperature=", s.temperature), fmt.Sprint("replica=", s.replica),
		fmt.Sprint("solvent=s", s.solvent), fmt.Sprint("seed=", s.seed), fmt.Sprint("energy=", s.energy), "day=" + s.day.Format(time.DateOnly),
		fmt.Sprint("converged=", s.seed%2 == 0), fmt.Sprint("operator=user", s.seed%7), "forcefield=amber99",
	})
	return err
}

// searches pairs each expression with the same test in Go, to check the answer.
var searches = []struct {
	name, expr string
	holds      func(sample) bool
}{
	{"a key and a wide range", `protein == "p042" && temperature >= 300`, func(s sample) bool { return s.protein == 42 && s.temperature >= 300 }},
	{"three common values", `solvent == "s3" && replica == 7 && temperature == 300`, func(s sample) bool { return s.solvent == 3 && s.replica == 7 && s.temperature == 300 }},
	{"a narrow range", `energy >= 500 && energy < 510`, func(s sample) bool { return s.energy >= 500 && s.energy < 510 }},
	{"a list, a date and a negation", `protein in ["p001", "p002"] && day < 2020-06-01 && !converged`, func(s sample) bool {
		return (s.protein == 1 || s.protein == 2) && s.day.Before(time.Date(2020, 6, 1, 0, 0, 0, 0, time.UTC)) && s.seed%2 != 0
	}},
	{"a folder and a key", `path glob "data/run0001/*" && replica < 5`, func(s sample) bool { return s.index/500 == 1 && s.replica < 5 }},
	{"a name", `name == "frame0000123.dat"`, func(s sample) bool { return s.index == 123 }},
	{"a size", `size > 2014 && forcefield == "amber99"`, func(s sample) bool { return s.size > 2014 }},
	{"an hour", `mtime >= 2021-01-01T10:00Z && mtime < 2021-01-01T11:00Z`, func(s sample) bool {
		return s.mtime().Truncate(time.Hour).Equal(time.Date(2021, 1, 1, 10, 0, 0, 0, time.UTC))
	}},
	{"a state", `state == "unavailable"`, func(sample) bool { return false }},
}

// search times gemsctl match from its start to its exit, with and without the daemon.
func (b *bench) search(ctx context.Context, a *arena) error {
	_, g := b.enterGems(a, false)
	files := matchFiles / b.shrink
	if err := errors.Join(os.MkdirAll(g.home, 0o750), g.start(ctx)); err != nil {
		return err
	}
	if err := plantSamples(ctx, files, g); err != nil {
		return err
	}
	if err := run(g.command(ctx, "recover")); err != nil {
		return err
	}
	b.progress("match: the catalog knows the files")
	wanted := make([]int, len(searches))
	for i := range files {
		s := sampleAt(i)
		for j, search := range searches {
			if search.holds(s) {
				wanted[j]++
			}
		}
	}
	if err := b.timeSearches(ctx, g, "no daemon", wanted); err != nil {
		return err
	}
	if err := g.startDaemon(ctx); err != nil {
		return err
	}
	return errors.Join(b.timeSearches(ctx, g, "daemon", wanted), g.stop())
}

func (b *bench) timeSearches(ctx context.Context, g *gems, mode string, wanted []int) error {
	for i, search := range searches {
		took, err := medianOfNine(func() error { return run(g.command(ctx, "match", search.expr)) })
		if err != nil {
			return err
		}
		found, err := ask[[]reply](g.command(ctx, "match", search.expr))
		if err := errors.Join(err, expect("the count for "+search.expr, len(found), wanted[i])); err != nil {
			return err
		}
		name := fmt.Sprintf("tagged-dir: %s, %d found, %s, warm", search.name, len(found), mode)
		b.report.add(rowMatch, within(name, took, goalMatchMillis))
	}
	return nil
}

// plantSamples writes the journal straight to the stores, for recover to find.
// Files of one size share a blob.
func plantSamples(ctx context.Context, count int, g *gems) error {
	marker, err := os.ReadFile(g.stores[0].(directory).path("gems-store.json"))
	var header journal.Header
	if err := errors.Join(err, json.Unmarshal(marker, &struct {
		Archive *string `json:"archive"`
	}{&header.Archive})); err != nil {
		return err
	}
	plant := func(name string, data []byte) (err error) {
		for _, store := range g.stores {
			file := store.(directory).path(name)
			err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o750), os.WriteFile(file, data, 0o640))
		}
		return err
	}
	header.Format, header.Time, header.Rule = journal.Format, time.Now().UTC(), ruleName
	hashes := map[int]blob.Hash{}
	const perEntry = 4000
	for first := 0; first < count && ctx.Err() == nil; first += perEntry {
		header.Version = journal.Version{Epoch: 2, Seq: int64(first/perEntry + 1)}
		e := journal.Entry{Header: header}
		for i := first; i < min(first+perEntry, count); i++ {
			s := sampleAt(i)
			if hashes[s.size].IsZero() {
				hashes[s.size] = blob.Sum(make([]byte, s.size))
				err = errors.Join(err, plant(hashes[s.size].ObjectName(), make([]byte, s.size)))
			}
			f := journal.File{ID: client.FileID(header.Time.UnixNano() + int64(i)), Added: header.Time}
			f.FileInfo = client.FileInfo{Kind: client.KindFile, Size: int64(s.size), SHA256: hashes[s.size], Mode: 0o644}
			f.Extents = []journal.Extent{{Blob: f.SHA256, Length: f.Size}}
			err = errors.Join(err, s.describe(&f))
			e.Files = append(e.Files, f)
		}
		data, encodeErr := e.Encode()
		if err := errors.Join(err, encodeErr, plant(journal.Name{Version: e.Version, Hash: blob.Sum(data)}.String(), data)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
