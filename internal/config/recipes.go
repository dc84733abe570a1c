package config

import (
	"fmt"
	"strings"
	"time"
)

const (
	defaultMaxRebuild    = time.Hour
	defaultReuse         = 0.1
	defaultRecipeTimeout = day
	maxParallel          = 4096
)

// planPrices stand in for the archive's: S3 Standard, and an hour of a small rented machine.
var planPrices = Prices{Storage: awsPrice.Storage, Compute: 0.085}

func parseReuse(text string) (float64, error) {
	reads, err := parseNumber(text)
	if err != nil || reads < 0 {
		return 0, fmt.Errorf("%.40q is not a number of reads a month; write 0.1 for one read in ten months", text)
	}
	return reads, nil
}

func (c *checker) plan(doc *document) Plan {
	p := Plan{
		MaxRebuild: read(c, doc.Plan.MaxRebuild, parsePositiveDuration, defaultMaxRebuild),
		Reuse:      read(c, doc.Plan.Reuse, parseReuse, defaultReuse),
		Prices: Prices{
			Storage: read(c, doc.Prices.Storage, parsePrice, planPrices.Storage),
			Compute: read(c, doc.Prices.Compute, parsePrice, planPrices.Compute),
		},
	}
	if !strings.EqualFold(doc.Plan.Schedule.text, "off") {
		p.Schedule = read(c, doc.Plan.Schedule, ParseSchedule, Schedule{})
	}
	return p
}

func (c *checker) recipes(e recipesEntry, paths resolver, cfg *Config) Recipes {
	r := Recipes{
		Executor: read(c, e.Executor, oneOf(ExecutorLocal, ExecutorSlurm), ExecutorLocal),
		Scratch:  read(c, e.Scratch, paths.path, ""),
		Parallel: read(c, e.Parallel, countUpTo(maxParallel), 0),
		Timeout:  read(c, e.Timeout, parsePositiveDuration, defaultRecipeTimeout),
		Slurm:    Slurm{Partition: read(c, e.Slurm.Partition, parseLabel, ""), Account: read(c, e.Slurm.Account, parseLabel, "")},
	}
	if r.Executor == ExecutorSlurm && r.Scratch == "" {
		c.failf(e.Executor.place, "Slurm needs recipes.scratch, a folder that this host and the nodes share; add it")
	}
	if s, inside := storeAround(r.Scratch, cfg.Stores); inside {
		c.failf(e.Scratch.place, "it is inside store %s; choose a folder outside every store", s.Name)
	}
	for _, v := range e.Programs {
		folder := read(c, v, paths.path, "")
		c.holdsNothingPrivate(v, folder, cfg)
		r.Programs = append(r.Programs, folder)
	}
	for i, v := range e.Slurm.Args {
		if i == 0 && !strings.HasPrefix(v.text, "-") || !v.inList() && strings.Contains(v.text, " ") {
			c.failf(v.place, "list sbatch's options one by one, like [--qos=long, --mem=8G]")
		}
		r.Slurm.Args = append(r.Slurm.Args, v.text)
	}
	return r
}

// holdsNothingPrivate refuses to show recipes, which any user of the archive
// can write, a folder with the archive's keys or data in it.
func (c *checker) holdsNothingPrivate(v value, folder string, cfg *Config) {
	private := append(append(cfg.KeyFiles(), cfg.ServiceSecrets()...), cfg.File, cfg.StateDir)
	for _, s := range cfg.Stores {
		if private = append(private, s.IdentityFile); s.Kind == KindDir {
			private = append(private, s.URL)
		}
	}
	for _, path := range private {
		if path != "" && Within(path, folder) {
			c.failf(v.place, "recipes could then read %s; name only the folders that hold the programs", path)
		}
	}
}
