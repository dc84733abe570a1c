package slurmtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gems-archive/gems/internal/tooltest"
)

// daemon is one process. A nil daemon is one that never started.
type daemon struct {
	logFile string
	process *os.Process
	exited  <-chan struct{}
}

func find(program string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	return exec.LookPath("/usr/sbin/" + program)
}

// renamer starts a program under the host name localhost.
var renamer = []string{"unshare", "--uts", "sh", "-c", `hostname localhost && exec "$@"`, "sh"}

func mayRename() bool { return exec.Command(renamer[0], append(renamer[1:], "true")...).Run() == nil }

// loopbackHost returns the daemons' host name and its address. Slurm listens
// either on that address or on all, so it has to be a loopback one.
func loopbackHost() (host, address string, err error) {
	if mayRename() {
		return "localhost", "127.0.0.1", nil
	}
	if host, err = os.Hostname(); err != nil {
		return "", "", err
	}
	if ip, err := net.ResolveIPAddr("ip4", host); err == nil && ip.IP.IsLoopback() {
		short, _, _ := strings.Cut(host, ".")
		return short, ip.String(), nil
	}
	return "", "", fmt.Errorf("only root can keep Slurm on loopback here, since %s is not a loopback address", host)
}

func (c *Cluster) spawn(program string, args ...string) (*daemon, error) {
	path, err := find(program)
	if err != nil {
		return nil, err
	}
	d := &daemon{logFile: filepath.Join(c.dir, program+".log")}
	log, err := os.Create(d.logFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	args = append([]string{path}, args...)
	if mayRename() {
		args = slices.Concat(renamer, args)
	}
	process := exec.Command(args[0], args[1:]...)
	process.Env, process.Dir = append(c.Env(), "PATH=/usr/bin:/bin"), c.dir
	process.Stdout, process.Stderr, process.SysProcAttr = log, log, tooltest.DieWithParent()
	if d.exited, err = tooltest.Start(process); err != nil {
		return nil, err
	}
	d.process = process.Process
	return d, nil
}

func (d *daemon) running() bool {
	if d == nil {
		return false
	}
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

func (d *daemon) await(ready func() bool) error {
	for deadline := time.Now().Add(startTimeout); !ready(); time.Sleep(20 * time.Millisecond) {
		if !d.running() || time.Now().After(deadline) {
			return errors.New("a daemon did not become ready: " + d.log())
		}
	}
	return nil
}

func (d *daemon) log() string {
	if d == nil {
		return ""
	}
	content, _ := os.ReadFile(d.logFile)
	return string(content)
}

func (d *daemon) stop() {
	if d.running() {
		_ = d.process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(startTimeout, d.kill).Stop()
		<-d.exited
	}
}

func (d *daemon) kill() {
	if d.running() {
		_ = d.process.Kill()
		<-d.exited
	}
}
