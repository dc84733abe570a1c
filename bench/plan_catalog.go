//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
)

// planCatalog plans an archive in which every file but the first has a recipe.
func (b *bench) planCatalog(ctx context.Context, a *arena) error {
	_, g := b.enterGems(a, false)
	if err := errors.Join(os.MkdirAll(g.home, 0o750), g.writeConfig(), g.allowEviction(), run(g.command(ctx, "init"))); err != nil {
		return err
	}
	if err := plantRecipes(planRecipes/b.shrink, g); err != nil {
		return err
	}
	if err := errors.Join(run(g.command(ctx, "recover")), run(g.command(ctx, "approve", "--all"))); err != nil {
		return err
	}
	b.progress("plan: the catalog knows the recipes")
	plan, took, err := b.timePlan(ctx, g)
	if err := errors.Join(err, plan.expectSavings()); err != nil {
		return err
	}
	b.report.add(rowPlan, within("recipes-dir: 100,000 recipes", took, goalCatalog))
	return nil
}

// allowEviction also makes bytes so dear that a tiny file is worth a few rebuilds.
func (g *gems) allowEviction() error {
	var settings object
	text, err := os.ReadFile(g.configFile())
	if err := errors.Join(err, yaml.Unmarshal(text, &settings)); err != nil {
		return err
	}
	settings["rules"] = []object{{"name": ruleName, "copies": copies, "evict": true, "host_programs": true}}
	settings["prices"] = object{"storage": 5000, "compute": 0.085}
	if text, err = yaml.Marshal(settings); err != nil {
		return err
	}
	return os.WriteFile(g.configFile(), text, 0o600)
}

// plantRecipes writes a sweep straight to the stores, for recover to find. Each
// point is a chain of steps, which also read the result of the point before.
func plantRecipes(count int, g *gems) error {
	const perEntry, steps = 2000, 5
	var marker struct {
		Archive string `json:"archive"`
	}
	text, err := os.ReadFile(g.stores[0].(directory).path("gems-store.json"))
	if err := errors.Join(err, json.Unmarshal(text, &marker)); err != nil {
		return err
	}
	plant := func(name string, data []byte) (err error) {
		for _, store := range g.stores {
			path := store.(directory).path(name)
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, data, 0o640))
		}
		return err
	}
	random, now := rand.New(rand.NewPCG(1, 1)), time.Now().UTC()
	var made []client.Pin
	for first := 0; first <= count; first += perEntry {
		e := journal.Entry{Header: journal.Header{
			Format: journal.Format, Archive: marker.Archive, Version: journal.Version{Epoch: 2, Seq: int64(first/perEntry + 1)}, Time: now, Rule: ruleName,
		}}
		var pack bytes.Buffer
		members := tar.NewWriter(&pack)
		for i := first; i < min(first+perEntry, count+1); i++ {
			data := fmt.Appendf(nil, "%0*d", 16+random.IntN(100), i)
			path := client.Path(fmt.Sprintf("%s/%03d/%06d", archivePath, i/1000, i))
			if err := members.WriteHeader(&tar.Header{Name: blob.Sum(data).String(), Size: int64(len(data))}); err != nil {
				return err
			}
			f := journal.File{ID: client.FileID(2*i + 2), Added: now, Extents: []journal.Extent{{Offset: int64(pack.Len()), Length: int64(len(data))}}}
			f.FileInfo = client.FileInfo{Path: path, Kind: client.KindFile, Size: int64(len(data)), SHA256: blob.Sum(data), Mode: 0o644, MTime: now}
			if _, err := members.Write(data); err != nil {
				return err
			}
			if i > 0 {
				pins := []client.Pin{made[0]}
				if i%steps != 1 {
					pins = append(pins, made[i-1])
				}
				if i > steps {
					pins = append(pins, made[i-steps])
				}
				recipe := recipeFor(f, pins, 10+100*random.Float64())
				f.Made = journal.Made{Recipe: recipe.ID, Output: path, Proof: client.Sealed}
				e.Files = append(e.Files, recipe)
			}
			made = append(made, client.Pin{ID: f.ID, Path: path, Kind: f.Kind, Size: f.Size, SHA256: f.SHA256})
			e.Files = append(e.Files, f)
		}
		if err := members.Close(); err != nil {
			return err
		}
		hash := blob.Sum(pack.Bytes())
		e.Packs = []journal.Pack{{Blob: hash, Size: int64(pack.Len()), Rules: []string{ruleName}}}
		for _, f := range e.Files {
			for i := range f.Extents {
				f.Extents[i].Blob = hash
			}
		}
		data, err := e.Encode()
		if err := errors.Join(err, plant(hash.ObjectName(), pack.Bytes()), plant(journal.Name{Version: e.Version, Hash: blob.Sum(data)}.String(), data)); err != nil {
			return err
		}
	}
	return nil
}

func recipeFor(output journal.File, pins []client.Pin, seconds float64) journal.File {
	recipe := &journal.Recipe{Pins: pins, Files: 1, Seconds: seconds}
	recipe.Command, recipe.Outputs = []string{"step", string(output.Path)}, []client.Path{output.Path}
	for _, pin := range pins {
		recipe.Inputs = append(recipe.Inputs, pin.Path)
	}
	return journal.File{
		ID: output.ID - 1, Added: output.Added, Shelf: client.Recipes, Recipe: recipe,
		FileInfo: client.FileInfo{Path: output.Path, Kind: client.KindFile, SHA256: blob.Sum(nil), Mode: 0o644, MTime: output.Added},
	}
}
