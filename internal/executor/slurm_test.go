//go:build linux

package executor

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/slurmtest"
)

// gated counts its runs, and ends once the test lets it.
const gated = `echo run >> runs; touch started; until [ -e go ]; do sleep 0.01; done; echo done`

func onSlurm(opts Options) *Executor {
	opts.Kind = KindSlurm
	e := New(opts)
	e.pace.list, e.pace.settle, e.pace.doubt = 100*time.Millisecond, 300*time.Millisecond, 300*time.Millisecond
	return e
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	var failure *Failure
	if err == nil || errors.As(err, &failure) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error of the executor's with %q", err, want)
	}
}

// wrap puts a script in front of one of Slurm's commands, which it has as $real.
func wrap(t *testing.T, program, script string) {
	path, err := exec.LookPath(program)
	must(t, err)
	folder := t.TempDir()
	write(t, folder+"/"+program, "#!/bin/sh\nreal="+path+"\n"+script+"\n", 0o755)
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
}

func TestSlurm(t *testing.T) {
	cluster := slurmtest.Require(t)
	t.Setenv("SLURM_CONF", cluster.Conf)
	// column lists a field of each Slurm job that came from the job's folder.
	column := func(t *testing.T, job Job, field string) (values string) {
		listed, err := cluster.Run("squeue", "--noheader", "--states=all", "--format=%Z|"+field)
		must(t, err)
		for line := range strings.Lines(listed + "\n") {
			if value, ok := strings.CutPrefix(line, job.Dir+"|"); ok {
				values += value
			}
		}
		return strings.TrimSpace(values)
	}
	finishOnce := func(t *testing.T, job Job, done <-chan outcome) {
		t.Helper()
		write(t, Work(job.Dir)+"/go", "", 0o644)
		got := <-done
		must(t, got.err)
		expect(t, string(got.Log)+read(t, Work(job.Dir)+"/runs")+column(t, job, "%P"), "done\nrun\n"+slurmtest.Partition)
		if Submitted(job.Dir) || got.Elapsed <= 0 {
			t.Errorf("the job is still submitted, or took %v", got.Elapsed)
		}
	}

	t.Run("confines the command and passes its text on", func(t *testing.T) {
		text := "'\"; $(exit 1)\n#SBATCH --hold \xff"
		job := newJob(t, "sh", "-c", `printf %s "$0$T"; test ! -e "$1"`, text, write(t, openFolder(t)+"/secret", "", 0o666))
		job.Env = []string{"T=" + text}
		expect(t, succeed(t, onSlurm(Options{Partition: slurmtest.Partition}), job), text+text)
		expect(t, column(t, job, "%l"), "6:00")
	})
	t.Run("reports a time-out", func(t *testing.T) {
		job := shell(t, "sleep 600")
		job.Timeout = 50 * time.Millisecond
		fail(t, onSlurm(Options{}), job, "timed out")
	})
	t.Run("survives a restart of slurmctld", func(t *testing.T) {
		job := shell(t, gated)
		done := start(t.Context(), onSlurm(Options{}), job)
		awaitStart(t, job)
		must(t, cluster.RestartController())
		finishOnce(t, job, done)
	})
	t.Run("submits while slurmctld is down", func(t *testing.T) {
		cluster.StopController()
		// Without the short timeout, sbatch itself would wait for the restart.
		impatient := write(t, t.TempDir()+"/slurm.conf", read(t, cluster.Conf)+"MessageTimeout=1\n", 0o600)
		wrap(t, "sbatch", "SLURM_CONF='"+impatient+`' "$real" "$@" || { touch '`+impatient+".failed'; exit 1; }")
		job := shell(t, gated)
		done := start(t.Context(), onSlurm(Options{}), job)
		eventually(t, "sbatch failed", func() bool { return exists(impatient + ".failed") })
		must(t, cluster.RestartController())
		finishOnce(t, job, done)
	})
	t.Run("keeps polling through errors", func(t *testing.T) {
		calls := write(t, t.TempDir()+"/calls", "", 0o644)
		wrap(t, "squeue", "echo >> '"+calls+"'; exit 1")
		job := shell(t, gated)
		done := start(t.Context(), onSlurm(Options{}), job)
		eventually(t, "squeue failed often", func() bool { return len(read(t, calls)) > 8 })
		t.Setenv("PATH", strings.SplitN(os.Getenv("PATH"), ":", 2)[1])
		finishOnce(t, job, done)
	})
	t.Run("reattaches after a detach or a kill", func(t *testing.T) {
		job := shell(t, gated)
		killControllerOf(t, KindSlurm, job)
		ctx, cancel := context.WithCancelCause(t.Context())
		cancel(ErrDetach)
		if _, err := onSlurm(Options{}).Run(ctx, job); !errors.Is(err, ErrDetach) || !Submitted(job.Dir) {
			t.Fatalf("the job is not left running: %v", err)
		}
		finishOnce(t, job, start(t.Context(), onSlurm(Options{}), job))
	})
	for name, firstCall := range map[string]string{"reply": `"$real" "$@"`, "request": ":"} {
		t.Run("submits once when the "+name+" is lost", func(t *testing.T) {
			wrap(t, "sbatch", `[ -e "$0.called" ] && exec "$real" "$@"; touch "$0.called"; `+firstCall+`
echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1`)
			job := shell(t, gated)
			done := start(t.Context(), onSlurm(Options{}), job)
			eventually(t, "the job was found", func() bool { return exists(job.Dir + "/" + acceptedFile) })
			finishOnce(t, job, done)
		})
	}
	t.Run("cancels", func(t *testing.T) {
		job := shell(t, straggler+"sleep 600")
		ctx, cancel := context.WithCancel(t.Context())
		done := start(ctx, onSlurm(Options{}), job)
		awaitStart(t, job)
		cancel()
		if err := (<-done).err; !errors.Is(err, context.Canceled) || Submitted(job.Dir) || !stragglerIsGone(t, job) {
			t.Errorf("the job is not cancelled: %v", err)
		}
	})
	t.Run("takes no result from a command that Slurm stopped", func(t *testing.T) {
		job := shell(t, "trap 'exit 0' TERM; touch started; sleep 600 & wait")
		done := start(t.Context(), onSlurm(Options{}), job)
		awaitStart(t, job)
		_, err := cluster.Run("scancel", column(t, job, "%i"))
		must(t, err)
		expectError(t, (<-done).err, "stopped by Slurm")
	})
	t.Run("names a job that ended in the queue", func(t *testing.T) {
		job := shell(t, "true")
		done := start(t.Context(), onSlurm(Options{Args: []string{"--hold"}}), job)
		eventually(t, "the job was queued", func() bool { return column(t, job, "%i") != "" })
		_, err := cluster.Run("scancel", column(t, job, "%i"))
		must(t, err)
		expectError(t, (<-done).err, "CANCELLED")
	})
	t.Run("names a job that vanished", func(t *testing.T) {
		wrap(t, "sbatch", "echo Submitted batch job 7")
		expectError(t, (<-start(t.Context(), onSlurm(Options{}), shell(t, "true"))).err, "vanished")
	})
	t.Run("does not wait for a job that cannot run", func(t *testing.T) {
		for partition, want := range map[string]string{"none": "invalid partition", slurmtest.ShortPartition: "time limit is above"} {
			job := shell(t, "true")
			expectError(t, (<-start(t.Context(), onSlurm(Options{Partition: partition}), job)).err, want)
			if Submitted(job.Dir) {
				t.Error("the job counts as submitted")
			}
		}
	})
}
