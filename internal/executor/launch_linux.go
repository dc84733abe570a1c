package executor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const namespaceAdvice = "recipes need user namespaces (as root, CAP_SYS_ADMIN will do); " +
	"under systemd run `gemsctl service install` again, or else see \"What the machine needs\" in docs/executors.md"

// launch starts this program again, as the first process of new namespaces.
// When that launcher ends, the kernel ends all that the command started.
func launch(ctx context.Context, p plan, job Job) (Result, error) {
	if _, err := landlockVersion(); err != nil {
		return Result{}, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	ends, err := connect(&p, job)
	if err != nil {
		return Result{}, err
	}
	defer ends.close()
	var reply bytes.Buffer
	var log headAndTail
	launcher := exec.CommandContext(ctx, "/proc/self/exe", launcherFlag)
	launcher.Args[0] = "gems"
	launcher.Env = []string{"GOMAXPROCS=1"}
	launcher.Stdout, launcher.Stderr = &reply, &log
	if job.Log != nil {
		launcher.Stderr = io.MultiWriter(&log, job.Log)
	}
	launcher.ExtraFiles, launcher.SysProcAttr = ends.theirs[:], namespaces()
	// It stays open: the launcher takes its end for the end of this process.
	lifeline, err := launcher.StdinPipe()
	if err != nil {
		return Result{}, err
	}
	if err := launcher.Start(); err != nil {
		if ctx.Err() != nil {
			return Result{}, ctx.Err()
		}
		return Result{}, fmt.Errorf("cannot confine the command: %v; %s", err, namespaceAdvice)
	}
	// If this fails the launcher has ended, and Wait says why.
	_ = gob.NewEncoder(lifeline).Encode(p)
	drained := ends.pump(job, abort)
	ended := launcher.Wait()
	<-drained
	if ctx.Err() != nil {
		// A command that was told to stop may exit 0 with half its output.
		return Result{Log: log.bytes()}, cmp.Or(ends.fault(ctx), ctx.Err())
	}
	var r report
	if err := gob.NewDecoder(&reply).Decode(&r); err != nil {
		return Result{Log: log.bytes()}, fmt.Errorf("the command's launcher ended without a result (%v); the log may say why", ended)
	}
	r.Result.Log = log.bytes()
	return r.outcome()
}

func namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
	}
	switch {
	case os.Geteuid() != 0:
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	case !mayMount():
		attr.Cloneflags |= unix.CLONE_NEWUSER
		everyone := []syscall.SysProcIDMap{{Size: math.MaxInt32}}
		attr.UidMappings, attr.GidMappings, attr.GidMappingsEnableSetgroups = everyone, everyone, true
	}
	return attr
}

func mayMount() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_ADMIN) != 0
}
