package executor

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// slurmCallLimit is above the minute for which Slurm's own commands may retry.
const slurmCallLimit = 2 * time.Minute

// queued is a job's state, and why it waits.
type queued struct{ state, reason string }

// listing is one answer of squeue.
type listing struct {
	asked time.Time
	// jobs are by name. Ended jobs stay for the cluster's MinJobAge.
	jobs map[string]queued
	err  error
}

// queue shares one squeue among all the jobs that are waited for.
type queue struct {
	mu     sync.Mutex
	latest listing
	asking bool
}

// look returns the latest listing at once, and asks for a new one in the
// background if it is older than maxAge: squeue hangs while slurmctld is down.
func (q *queue) look(ctx context.Context, maxAge time.Duration) listing {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.asking && time.Since(q.latest.asked) > maxAge {
		q.asking = true
		go func() {
			answer := listJobs(ctx)
			q.mu.Lock()
			defer q.mu.Unlock()
			q.latest, q.asking = answer, false
		}()
	}
	return q.latest
}

func listJobs(ctx context.Context) listing {
	l := listing{asked: time.Now(), jobs: map[string]queued{}}
	var output string
	output, l.err = callSlurm(ctx, "", "squeue", "--noheader", "--all", "--states=all", "--user="+strconv.Itoa(os.Getuid()), "--format=%T|%j|%r")
	for line := range strings.Lines(output) {
		state, rest, _ := strings.Cut(strings.TrimSpace(line), "|")
		name, reason, _ := strings.Cut(rest, "|")
		if known, ok := l.jobs[name]; !ok || hasEnded(known.state) {
			l.jobs[name] = queued{state, reason}
		}
	}
	return l
}

func hasEnded(state string) bool {
	return slices.Contains([]string{
		"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT",
	}, state)
}

// callSlurm runs one of Slurm's commands. It passes on no credentials, and no
// SQUEUE_ or SCANCEL_ setting that could hide a job.
func callSlurm(ctx context.Context, stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, slurmCallLimit)
	defer cancel()
	call := exec.CommandContext(ctx, program, args...)
	call.Env = []string{"LC_ALL=C"}
	for _, name := range []string{"PATH", "HOME", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER"} {
		if value, ok := os.LookupEnv(name); ok {
			call.Env = append(call.Env, name+"="+value)
		}
	}
	var stderr bytes.Buffer
	call.Stdin, call.Stderr, call.WaitDelay = strings.NewReader(stdin), &stderr, time.Second
	output, err := call.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, strings.Join(strings.Fields(stderr.String()), " "))
	}
	return string(output), nil
}
