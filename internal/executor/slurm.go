package executor

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/internal/sleep"
)

// batchScript is the same for every job: this program and the folder are its
// arguments. It opens its own output, since Slurm would expand % in the path.
const batchScript = `#!/bin/sh
exec "$1" ` + nodeFlag + ` "$2" >>"$2/` + outputFile + `" 2>&1
`

// acceptedFile marks that Slurm is known to have taken the job.
const acceptedFile = "slurm.accepted"

const quickestPoll = 20 * time.Millisecond

// pace holds the waits of the Slurm executor.
type pace struct {
	// list is the time between calls of squeue.
	list time.Duration
	// settle is how long a shared file system may take to show a node's files.
	settle time.Duration
	// doubt is how long a job must be missing before a lost sbatch is repeated.
	doubt time.Duration
	// outage is how long to try to submit to a controller that does not answer.
	outage time.Duration
	// margin is added to the time limit, for unpacking an image and syncing outputs.
	margin time.Duration
}

var defaultPace = pace{list: 5 * time.Second, settle: 10 * time.Second, doubt: 10 * time.Second, outage: 10 * time.Minute, margin: 5 * time.Minute}

// slurmJob follows one submission. Each file that it relies on outlasts this
// process, so another can take over at any point.
type slurmJob struct {
	*Executor
	submission
	dir string
	// doubtful is since when Slurm has been asked to take the job, without a yes.
	doubtful time.Time
	// changed is the last event that an older listing would not reflect.
	changed time.Time
	// gone is since when the job has been seen ended or missing.
	gone time.Time
	// running is the time for which listings have shown the job running.
	running  time.Duration
	lastSeen time.Time
}

func (e *Executor) runOnSlurm(ctx context.Context, o order) (Result, error) {
	for _, program := range []string{"sbatch", "squeue", "scancel"} {
		if _, err := exec.LookPath(program); err != nil {
			return Result{}, fmt.Errorf("%s is not on PATH; install Slurm's client programs, or use the local executor", program)
		}
	}
	j := &slurmJob{Executor: e, dir: o.Job.Dir, changed: time.Now(), doubtful: time.Now()}
	err := readGob(j.file(orderFile), &j.submission)
	if errors.Is(err, fs.ErrNotExist) {
		if err = j.record(o); err == nil {
			err = j.submit(ctx)
		}
	}
	var result Result
	if err == nil {
		result, err = j.await(ctx)
	}
	if err != nil && errors.Is(context.Cause(ctx), ErrDetach) {
		return result, errors.Join(ctx.Err(), ErrDetach)
	}
	// Without its order, a job that is still queued will not run the command.
	if removal := os.Remove(j.file(orderFile)); err == nil {
		err = removal
	}
	if j.Name != "" && !exists(j.file(reportFile)) {
		j.cancel(ctx)
	}
	return result, err
}

func (j *slurmJob) file(name string) string { return filepath.Join(j.dir, name) }

func (j *slurmJob) record(o order) error {
	for _, name := range []string{acceptedFile, startedFile, outputFile, reportFile} {
		if err := os.RemoveAll(j.file(name)); err != nil {
			return err
		}
	}
	j.submission = submission{Name: "gems-" + rand.Text(), Order: o}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(j.submission); err != nil {
		return err
	}
	return publish(j.file(orderFile), encoded.Bytes())
}

// submit fails only if Slurm has surely refused the job.
func (j *slurmJob) submit(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := []string{"--nodes=1", "--ntasks=1"}
	if j.opts.Partition != "" {
		args = append(args, "--partition="+j.opts.Partition)
	}
	if j.opts.Account != "" {
		args = append(args, "--account="+j.opts.Account)
	}
	if limit := j.Order.Job.Timeout; limit > 0 {
		args = append(args, fmt.Sprintf("--time=%d", (limit+j.pace.margin+time.Minute-1)/time.Minute))
	}
	// The last of an option wins, so these cannot be overridden. ALL is just the
	// few variables of callSlurm; any other export may make Slurm run a login shell.
	args = slices.Concat(args, j.opts.Args, []string{
		"--job-name=" + j.Name, "--no-requeue", "--export=ALL", "--chdir=" + j.dir, "--output=" + os.DevNull,
		"/dev/stdin", self, j.dir,
	})
	_, err = callSlurm(ctx, batchScript, "sbatch", args...)
	j.changed = time.Now()
	switch {
	case err == nil:
		return publish(j.file(acceptedFile), nil)
	case isRefusal(err):
		return fmt.Errorf("the job was refused; check partition, account and args in recipes.slurm: %w", err)
	}
	return nil
}

// isRefusal tells an answer of no from an answer that never came.
func isRefusal(err error) bool {
	var exit *exec.ExitError
	if errors.As(err, &exit) && !exit.Exited() || errors.Is(err, context.Canceled) {
		return false
	}
	text := strings.ToLower(err.Error())
	return !slices.ContainsFunc([]string{
		"unable to contact", "timed out", "zero bytes", "communication", "connection", "unexpected message",
		"message receive", "message send", "standby", "temporarily", "try again",
	}, func(sign string) bool { return strings.Contains(text, sign) })
}

// cancel tries briefly, since the user may be waiting to leave.
func (j *slurmJob) cancel(ctx context.Context) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer stop()
	_, err := callSlurm(ctx, "", "scancel", "--name="+j.Name, fmt.Sprintf("--user=%d", os.Getuid()))
	// The node reports once the command is gone, and the folder safe to remove.
	for ctx.Err() == nil && err == nil && j.gone.IsZero() && exists(j.file(startedFile)) && !exists(j.file(reportFile)) {
		time.Sleep(quickestPoll)
	}
}

// await looks for the report often, which costs Slurm nothing, and at the
// queue seldom.
func (j *slurmJob) await(ctx context.Context) (Result, error) {
	began := time.Now()
	for {
		var r report
		if err := readGob(j.file(reportFile), &r); err == nil {
			return r.outcome()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Result{}, err
		}
		if err := j.review(ctx, j.queue.look(ctx, j.pace.list)); err != nil {
			return Result{Log: j.output()}, err
		}
		if err := sleep.For(ctx, min(quickestPoll+time.Since(began)/50, time.Second)); err != nil {
			return Result{}, err
		}
	}
}

// review returns an error once the listing shows that no report will come.
func (j *slurmJob) review(ctx context.Context, l listing) error {
	if !l.asked.After(j.changed) || !l.asked.After(j.lastSeen) {
		return nil
	}
	sincePrevious := min(l.asked.Sub(j.lastSeen), 2*j.pace.list)
	j.lastSeen = l.asked
	job, listed := l.jobs[j.Name]
	accepted := listed || exists(j.file(acceptedFile)) || exists(j.file(startedFile))
	switch {
	case !accepted && time.Since(j.doubtful) > j.pace.outage:
		return errors.Join(fmt.Errorf("the job could not be submitted for %v; check slurmctld with `scontrol ping`", j.pace.outage), l.err)
	case l.err != nil:
		j.gone = time.Time{}
		return nil
	case listed && !hasEnded(job.state):
		j.gone = time.Time{}
		return j.checkLive(job, sincePrevious)
	case j.gone.IsZero():
		j.gone = l.asked
		// Changing the folder makes an NFS client look at it afresh.
		return os.Chtimes(j.dir, time.Now(), time.Now())
	case !accepted && l.asked.Sub(j.gone) >= j.pace.doubt:
		j.gone = time.Time{}
		return j.submit(ctx)
	case accepted && l.asked.Sub(j.gone) >= j.pace.settle:
		return j.explain(job.state)
	}
	return nil
}

func (j *slurmJob) checkLive(job queued, sincePrevious time.Duration) error {
	if job.reason == "PartitionTimeLimit" || strings.Contains(job.reason, "MaxWall") {
		return fmt.Errorf("the job would wait for ever, since its time limit is above the cluster's (%s); lower the limit or choose another partition", job.reason)
	}
	if job.state == "RUNNING" {
		j.running += sincePrevious
	}
	// The node stops the command itself, unless the node hangs.
	if limit := j.Order.Job.Timeout; limit > 0 && j.running > limit+j.pace.margin {
		return timeoutFailure(limit)
	}
	if exists(j.file(acceptedFile)) {
		return nil
	}
	return publish(j.file(acceptedFile), nil)
}

// explain says why a job that has ended left no report.
func (j *slurmJob) explain(state string) error {
	switch state {
	case "TIMEOUT":
		return &Failure{Reason: "the command timed out: Slurm stopped it at the job's time limit; raise the limit if it needs longer", TimedOut: true}
	case "OUT_OF_MEMORY":
		return failf("Slurm stopped the command for using too much memory; ask for more with --mem in recipes.slurm.args")
	case "":
		return fmt.Errorf("job %s vanished from Slurm's queue without a result; run it again", j.Name)
	case "FAILED", "COMPLETED":
		return fmt.Errorf("job %s ended on its node without a result; check that the node has this program and %s at the same paths", j.Name, j.dir)
	}
	return fmt.Errorf("job %s ended as %s in Slurm, without a result; run it again", j.Name, state)
}

// output is what Slurm and the launcher, not the command, had to say.
func (j *slurmJob) output() []byte {
	var log headAndTail
	content, _ := os.ReadFile(j.file(outputFile))
	_, _ = log.Write(content)
	return log.bytes()
}
