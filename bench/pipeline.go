//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/netlab"
)

const (
	rowPipeline  = "pipeline"
	goalPipeline = 2.8

	pipelineItems, pipelineStages = 200, 3
	// waitingStage takes as long over each item.
	waitingStage = `{run: 'while read -r item; do sleep 0.025; printf "%s\n" "$item"; done'}`
	// uniqueStage keeps state: all the lines that it has seen.
	uniqueStage = `{on: ` + farSite + `, run: "awk '{ if (!seen[$0]++) print }'"}`
)

func (b *bench) pipelineJobs() []job {
	return []job{
		{scenario: scenario{name: "three-stages", shape: tiny(1)}, rows: []string{rowPipeline}, run: b.pipeline, networked: true},
		{scenario: scenario{name: "stateful-stage", shape: tiny(1)}, rows: []string{rowLatency}, run: b.stageFailover, networked: true},
	}
}

// pipe gives a subcommand a pipeline, whose output and name it returns.
func (l *farLab) pipe(ctx context.Context, verb, source string, stages ...string) (output, name string, err error) {
	l.streams++
	name = fmt.Sprint("piped", l.streams)
	file, output := filepath.Join(l.Dir, name+".yaml"), "lab/"+name
	if err := os.WriteFile(file, fmt.Appendf(nil, "source: %s\noutput: %s\nstages: [%s]\n", source, output, strings.Join(stages, ", ")), 0o600); err != nil {
		return "", "", err
	}
	return output, name, l.Run(ctx, nil, "pipeline", verb, file)
}

func (b *bench) pipeline(ctx context.Context, a *arena) error {
	l, err := b.startFarLab(ctx, a, netlab.Unshaped)
	if err != nil {
		return err
	}
	defer l.Close()
	const source = "lab/items"
	text := linesOfSize(max(pipelineItems/b.shrink, 2), steadySize)
	if err := cmp.Or(l.publish(ctx, source, bytes.NewReader(text)), l.Run(ctx, nil, "stream", "close", source)); err != nil {
		return err
	}
	const serial = "one after another"
	times := heat{}
	for run := range b.runs + 1 {
		way, runs, stages := nameGems, 1, strings.Repeat(waitingStage+",", pipelineStages)
		// Only the waits count there, so it runs once.
		if run == b.runs {
			way, runs, stages = serial, pipelineStages, waitingStage
		}
		output, began := source, time.Now()
		for i := 0; i < runs && err == nil; i++ {
			output, _, err = l.pipe(ctx, "run", output, stages)
		}
		seconds := time.Since(began).Seconds()
		if err == nil {
			err = l.readLines(ctx, netlab.Control, output, text, func(int) error { return nil })
		}
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", way, err, l.Logs())
		}
		times[way] = append(times[way], seconds)
		b.progress("%s: %.3f s", way, seconds)
	}
	b.report.add(rowPipeline, times.against(a.name+", against "+serial, serial, goalPipeline))
	return nil
}

// stageFailover measures the longest delay of a record while the node of a stateful stage is lost.
func (b *bench) stageFailover(ctx context.Context, a *arena) error {
	l, err := b.startFarLab(ctx, a, netlab.Unshaped)
	if err != nil {
		return err
	}
	defer l.Close()
	for _, node := range []string{farNode, farDesk} {
		file := filepath.Join(l.Dir, node, "state", config.NodeFile)
		settings, err := os.ReadFile(file)
		if l.Runs(node) {
			l.Stop(node)
		}
		if err = cmp.Or(err, os.WriteFile(file, append(settings, "\nstages: 4\n"...), 0o600), l.StartNode(node)); err != nil {
			return err
		}
	}
	for _, c := range []struct {
		name   string
		signal syscall.Signal
	}{{"its node is killed", syscall.SIGKILL}, {"its node is stopped", syscall.SIGSTOP}} {
		brief, cancel := context.WithTimeout(ctx, time.Minute)
		took, err := l.loseStage(brief, c.signal)
		if cancel(); err != nil {
			return fmt.Errorf("%s: %w\n%s", c.name, err, l.Logs())
		}
		value := took.Seconds() * 1000
		b.report.add(rowLatency, result{Name: a.name + ": " + c.name, Value: value, Unit: unitMillis, Goal: goalFailover, Met: value <= goalFailover})
	}
	return nil
}

func (l *farLab) loseStage(ctx context.Context, signal syscall.Signal) (longest time.Duration, _ error) {
	source, err := l.newStream(ctx)
	if err = cmp.Or(err, l.Configure(ctx)); err != nil {
		return 0, err
	}
	output, name, err := l.pipe(ctx, "start", source, uniqueStage)
	if err != nil {
		return 0, err
	}
	input, feed, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	var lost string
	text, sent, got := linesOfSize(steadyRecords, steadySize), make([]time.Time, steadyRecords), make([]time.Time, steadyRecords)
	begun := make(chan struct{})
	parts, running := errgroup.WithContext(ctx)
	parts.Go(func() error { return errors.Join(l.publish(running, source, input), input.Close()) })
	parts.Go(func() error {
		return l.readLines(running, netlab.Control, output, text, func(line int) (err error) {
			if got[line] = time.Now(); line == 0 {
				var listed []client.Pipeline
				if err = l.Run(running, &listed, "pipeline", "ls", name); err == nil {
					lost = listed[0].Hosts["1"]
					close(begun)
				}
			}
			return err
		})
	})
	parts.Go(func() error {
		return errors.Join(feedSteadily(running, feed, text, sent, begun, func() error { return l.Signal(lost, signal) }), feed.Close())
	})
	if err := parts.Wait(); err != nil {
		return 0, err
	}
	for i := 1; i < steadyRecords; i++ {
		longest = max(longest, got[i].Sub(sent[i]))
	}
	l.Kill(lost)
	return longest, cmp.Or(l.Run(ctx, nil, "pipeline", "rm", name), l.StartNode(lost))
}
