//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// gauge is something of gemsd's that should stay flat.
type gauge struct {
	// metric is empty for the catalog's log, which is measured on the disk.
	name, metric string
	unit         unit
	// slack is the growth that is taken for noise, besides a tenth.
	slack float64
}

var gauges = []gauge{
	{"resident memory", "process_resident_memory_bytes", unitMiB, 16},
	// The collector's next target follows what was alive at its last pass.
	{"heap", "go_memstats_next_gc_bytes", unitMiB, 8},
	{"goroutines", "go_goroutines", unitCount, 5},
	{"descriptors", "process_open_fds", unitCount, 5},
	{"the catalog's log", "", unitMiB, 2},
}

// judge compares the last quarter of the samples with the second. The first is for warming up.
func (g gauge) judge(samples []float64) result {
	quarter := len(samples) / 4
	if quarter == 0 {
		return result{Name: g.name, Error: "there are too few samples; give a longer --for"}
	}
	early, late := median(slices.Clone(samples[quarter:2*quarter])), median(slices.Clone(samples[len(samples)-quarter:]))
	name := fmt.Sprintf("%s: median of the last quarter, after %s in the second, with a peak of %s", g.name, figure(early, g.unit), figure(slices.Max(samples), g.unit))
	return bounded(name, late, g.unit, 1.1*early+g.slack)
}

// watch samples the gauges, as a monitoring system would.
type watch struct {
	*visitor
	log     string
	samples map[string][]float64
}

func (s *soak) newWatch(ctx context.Context, address string) (*watch, error) {
	monitor, err := s.newVisitor(ctx, address, "soak", "--rights", "monitor")
	return &watch{monitor, filepath.Join(s.stateDir(), "catalog.db-wal"), map[string][]float64{}}, err
}

func (w *watch) sample(ctx context.Context) error {
	page, err := w.get(ctx, "/metrics")
	log, statErr := os.Stat(w.log)
	if err := cmp.Or(err, statErr); err != nil {
		return err
	}
	for _, g := range gauges {
		value := float64(log.Size())
		if g.metric != "" {
			match := regexp.MustCompile(`(?m)^` + g.metric + ` (\S+)$`).FindSubmatch(page)
			if match == nil {
				return fmt.Errorf("gemsd has no metric %s", g.metric)
			}
			if value, err = strconv.ParseFloat(string(match[1]), 64); err != nil {
				return err
			}
		}
		if g.unit == unitMiB {
			value /= mib
		}
		w.samples[g.name] = append(w.samples[g.name], value)
	}
	return nil
}
