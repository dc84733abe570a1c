//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/internal/netlab"
)

// bench is one run of this program.
type bench struct {
	options
	scratch string
	// cold says that the page cache can be dropped.
	cold   bool
	report *report
}

// job is a scenario, what to do with it, and the rows that it feeds.
type job struct {
	scenario
	rows   []string
	run    func(context.Context, *arena) error
	racing bool
	// networked jobs run nodes in network namespaces, and some of them rclone.
	networked, withRclone bool
}

func (b *bench) wants(rowName string) bool {
	return slices.ContainsFunc(b.rows, func(r row) bool { return r.Name == rowName })
}

func (b *bench) progress(format string, args ...any) {
	if b.verbose {
		log.Printf(format, args...)
	}
}

// plan lists the jobs that the options ask for.
func (b *bench) plan() []job {
	var jobs []job
	races := slices.Concat(standardScenarios, servedScenarios)
	if b.extra {
		races = slices.Concat(races, extraScenarios)
	}
	for _, s := range races {
		var rows []string
		for _, t := range tasks {
			if b.wants(s.rowOf(t)) && s.includes(t) {
				rows = append(rows, s.rowOf(t))
			}
		}
		jobs = append(jobs, job{scenario: s, rows: slices.Compact(rows), run: b.race, racing: true})
	}
	for _, s := range memoryScenarios {
		jobs = append(jobs, job{scenario: s, rows: []string{rowMemory}, run: b.memory})
	}
	for _, s := range recoverScenarios {
		jobs = append(jobs, job{scenario: s, rows: []string{rowRecover}, run: b.recovery})
	}
	jobs = append(jobs,
		job{scenario: scenario{name: "million-dir", shape: tiny(1)}, rows: []string{rowQueue}, run: b.queue},
		job{scenario: scenario{name: "tagged-dir", shape: tiny(1)}, rows: []string{rowMatch}, run: b.search},
		job{scenario: scenario{name: "capped-dir", shape: large}, rows: []string{rowPreempt}, run: b.preempt})
	jobs = append(jobs,
		job{scenario: scenario{name: "vast-dir", shape: tiny(1)}, rows: []string{rowScale}, run: b.scale},
		job{scenario: scenario{name: "commands-dir", shape: tiny(1)}, rows: []string{rowCommands}, run: b.commands},
		job{scenario: scenario{name: "soak-dir", shape: tiny(1)}, rows: []string{rowSoak}, run: b.soak})
	jobs = append(jobs, job{scenario: scenario{name: "lines-dir", shape: tiny(1)}, rows: []string{rowStream}, run: b.streams})
	jobs = append(jobs, b.planJobs()...)
	jobs = append(jobs, b.siteJobs()...)
	jobs = append(jobs, b.followJobs()...)
	jobs = append(jobs, b.qualityJob())
	jobs = append(jobs, b.pipelineJobs()...)
	return slices.DeleteFunc(jobs, func(j job) bool {
		return !slices.ContainsFunc(j.rows, b.wants) || !strings.Contains(j.name, b.match)
	})
}

func measure(ctx context.Context, opts options) (err error) {
	b := &bench{options: opts, report: &report{out: os.Stdout, runs: opts.runs, rows: slices.Clone(opts.rows)}}
	if b.json {
		b.report.out = os.Stderr
	}
	dir, err := filepath.Abs(b.dir)
	if err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp(dir, "gems-bench-"); err != nil {
		return fmt.Errorf("%w; choose another folder with --dir", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	// Under root, a Chirp server runs as another user, who has to reach its folder.
	if err := os.Chmod(b.scratch, 0o711); err != nil {
		return err
	}
	jobs := b.plan()
	if err := b.readyPrograms(ctx, jobs); err != nil {
		return err
	}
	b.cold = dropCache() == nil
	b.report.begin(b.conditions())
	for _, j := range jobs {
		if ctx.Err() != nil {
			break
		}
		if err := b.play(ctx, j.scenario, j.run); err != nil {
			for _, row := range j.rows {
				b.report.add(row, result{Name: j.name, Error: err.Error()})
			}
		}
	}
	rows := b.report.end()
	if b.json {
		if err := json.MarshalWrite(os.Stdout, rows, json.Deterministic(true), jsontext.Multiline(true), jsontext.AllowInvalidUTF8(true)); err != nil {
			return err
		}
		fmt.Println()
	}
	if b.report.failed {
		return errors.New("some cases failed, for the reasons above")
	}
	return ctx.Err()
}

// readyPrograms builds gems, finds the others, and keeps them all in memory.
func (b *bench) readyPrograms(ctx context.Context, jobs []job) (err error) {
	var programs []string
	for _, j := range jobs {
		if j.s3 {
			programs = append(programs, "minio")
		}
		if j.protocol == rowChirp && slices.Contains(b.peers, "chirp") {
			programs = append(programs, "chirp")
		}
		if j.racing && j.protocol != rowChirp && len(b.peers) > 0 {
			programs = append(programs, "rclone", "restic")
		}
		if j.withRclone && slices.Contains(b.peers, "rclone") {
			programs = append(programs, "rclone")
		}
		if j.s3 && slices.Contains(b.peers, "s5cmd") {
			programs = append(programs, "s5cmd")
		}
	}
	slices.Sort(programs)
	for _, name := range slices.Compact(programs) {
		path, err := exec.LookPath(name)
		if err != nil {
			return fmt.Errorf("%w; conda-forge has minio-server, rclone, restic, s5cmd and ndcctools, and --no-peers --case dir needs none", err)
		}
		if err := keepWarm(path); err != nil {
			return err
		}
	}
	if b.bin == "" {
		const commands = "github.com/gems-archive/gems/cmd/"
		b.bin = filepath.Join(b.scratch, "bin")
		if slices.ContainsFunc(jobs, func(j job) bool { return j.networked }) {
			err = netlab.Build(ctx, b.bin)
		} else {
			_, err = goTool(ctx, "build", "-o", b.bin+"/", commands+"gemsctl", commands+"gemsd")
		}
		if err != nil {
			return err
		}
	}
	if b.bin, err = filepath.Abs(b.bin); err != nil {
		return err
	}
	return errors.Join(keepWarm(filepath.Join(b.bin, "gemsctl")), keepWarm(filepath.Join(b.bin, "gemsd")))
}

// conditions is the sentence above the table.
func (b *bench) conditions() string {
	text := fmt.Sprintf("Seconds with the final sync, median of %d, on %s.", b.runs, describeMachine())
	if b.cold {
		text += " The page cache was dropped before each run, except for `match` and the rows between sites."
	} else {
		text += " **The page cache could not be dropped**, which needs root."
	}
	if len(b.peers) < len(peerNames) {
		text += " **Not every peer ran.**"
	}
	if b.shrink > 1 {
		text += fmt.Sprintf(" **The data is 1/%d of its proper size.**", b.shrink)
	}
	return text
}
