package executor

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxTasks bounds a runaway fork, well above what a parallel program starts.
const maxTasks = 16384

// serveAsLauncher reads a plan from stdin and writes a report to stdout.
// Its stderr is the command's log.
func serveAsLauncher() error {
	// Anywhere else, mounting and killing would hit the whole machine.
	if os.Getpid() != 1 {
		return errors.New(launcherFlag + " is for gems' own use")
	}
	// This keeps the main thread, which stands for the process, unconfined.
	runtime.LockOSThread()
	var p plan
	if err := gob.NewDecoder(os.Stdin).Decode(&p); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	elapsed, err := p.execute()
	return writeReport(os.Stdout, Result{Elapsed: elapsed}, err)
}

func (p plan) execute() (time.Duration, error) {
	if err := p.prepareProcess(); err != nil {
		return 0, fmt.Errorf("cannot confine the command: %w", err)
	}
	if err := p.enterView(); err != nil {
		return 0, fmt.Errorf("cannot confine the command: %w", err)
	}
	var pid int
	var began time.Time
	started := make(chan error)
	go func() {
		// The thread is confined for good, so it must end with this goroutine.
		runtime.LockOSThread()
		err := confineThread()
		if began = time.Now(); err == nil {
			pid, err = p.start()
		}
		if err == nil && !p.Clock.IsZero() {
			// Only the thread that started a command can trace it. The command cannot do the reverse, as this process is not dumpable.
			pid, err = 0, p.await(pid)
		}
		started <- err
	}()
	err := <-started
	if pid != 0 {
		err = p.await(pid)
	}
	return time.Since(began), err
}

func (p plan) prepareProcess() error {
	unix.Umask(0o022)
	var tasks unix.Rlimit
	err := errors.Join(
		unix.Getrlimit(unix.RLIMIT_NPROC, &tasks),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(tasks.Cur, maxTasks), Max: min(tasks.Max, maxTasks)}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
		unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC),
	)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	// Opening /dev/stdout opens this pipe anew.
	for _, fd := range p.descriptors(2) {
		if err := unix.Fchown(int(fd), nobody, nobody); err != nil {
			return err
		}
	}
	return filepath.WalkDir(p.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == p.Dir {
			return err
		}
		if filepath.Dir(path) == p.Dir && !entry.IsDir() {
			return nil
		}
		return os.Lchown(path, nobody, nobody)
	})
}

func (p plan) start() (int, error) {
	found := slices.IndexFunc(p.Candidates, isExecutable)
	if found < 0 {
		if i := slices.IndexFunc(p.Candidates, exists); i >= 0 {
			return 0, failf("%q is not an executable file; start it through its interpreter, as in `sh FILE`", p.Candidates[i])
		}
		return 0, failf("the program %q was not found; %s", p.Command[0], p.Advice)
	}
	program := p.Candidates[found]
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer func() { _ = stdin.Close() }()
	attr := &syscall.ProcAttr{Env: p.Env, Files: p.descriptors(stdin.Fd()), Sys: &syscall.SysProcAttr{Setsid: true}}
	if os.Geteuid() == 0 {
		attr.Sys.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if attr.Sys.Ptrace = !p.Clock.IsZero(); attr.Sys.Ptrace {
		if err := stopAtClockReads(); err != nil {
			return 0, err
		}
	}
	// Python and others find their own folder through the first argument.
	args := append([]string{program}, p.Command[1:]...)
	pid, err := syscall.ForkExec(program, args, attr)
	switch {
	case err == nil:
		return pid, nil
	case errors.Is(err, unix.ENOENT):
		return 0, failf("%q needs %q, which was not found; %s", p.Command[0], interpreterOf(program), p.Advice)
	case errors.Is(err, unix.ENOEXEC):
		return 0, failf("%q is not a program for this machine; a script needs a first line such as #!/bin/sh", p.Command[0])
	case errors.Is(err, unix.EACCES):
		return 0, failf("the command's user may not run %q; check the modes of the file, its folders and its interpreter, and that its disk is not mounted noexec", program)
	case errors.Is(err, unix.EPERM) && attr.Sys.Ptrace:
		return 0, fmt.Errorf("start %q: %v; %s", p.Command[0], err, clockAdvice)
	case errors.Is(err, unix.E2BIG):
		return 0, failf("the command and its parameters are too long for Linux; put long values in an input file")
	}
	return 0, fmt.Errorf("start %q: %w", p.Command[0], err)
}

// await also reaps the orphans, which the first process inherits.
func (p plan) await(pid int) error {
	var timedOut atomic.Bool
	if p.Timeout > 0 {
		defer time.AfterFunc(p.Timeout, func() {
			timedOut.Store(true)
			_ = unix.Kill(pid, unix.SIGKILL)
		}).Stop()
	}
	var status unix.WaitStatus
	for ended, clock := 0, newFalseClock(p.Clock); ended != pid; {
		var err error
		if ended, err = unix.Wait4(-1, &status, unix.WALL, nil); err == nil && status.Stopped() && !p.Clock.IsZero() {
			ended, err = 0, clock.resume(ended, status)
		}
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
	const shellNotFound = 127
	switch {
	case status.Signaled() && timedOut.Load():
		return timeoutFailure(p.Timeout)
	case status.Signaled():
		return failf("the command was ended by signal %d (%v)", status.Signal(), status.Signal())
	case status.ExitStatus() == shellNotFound:
		return failf("the command exited with status 127, which means that a program or library was not found; %s", p.Advice)
	case status.ExitStatus() != 0:
		return &Failure{Reason: fmt.Sprintf("the command exited with status %d", status.ExitStatus()), Status: status.ExitStatus()}
	}
	return nil
}
