// Package slurmtest runs a private one-node Slurm cluster on loopback, for tests.
package slurmtest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gems-archive/gems/internal/tooltest"
)

// The partitions. Jobs in ShortPartition may ask for one minute at most.
const (
	Partition      = "main"
	ShortPartition = "short"
	// Node is the only node. It runs four jobs at once.
	Node = "node"
)

const startTimeout = time.Minute

const configuration = `ClusterName=gems
SlurmctldHost={host}({address})
SlurmctldPort={ctldPort}
SlurmdPort={nodePort}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={dir}/munge.socket
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=` + Node + ` NodeHostname={host} NodeAddr={address} CPUs=4
PartitionName=` + Partition + ` Nodes=ALL Default=YES MaxTime=INFINITE
PartitionName=` + ShortPartition + ` Nodes=ALL MaxTime=1
`

// Cluster is munged, slurmctld and slurmd. It is not for concurrent use.
type Cluster struct {
	// Conf is the value for SLURM_CONF.
	Conf string

	dir                     string
	munge, controller, node *daemon
}

// Require starts a cluster that lasts as long as the test. Where it cannot
// run, the test is skipped, or failed if CI=true.
func Require(t testing.TB) *Cluster {
	t.Helper()
	for _, program := range []string{"munged", "slurmctld", "slurmd", "sbatch"} {
		if _, err := find(program); err != nil {
			tooltest.Lacking(t, program+" is not on PATH; install Debian's slurm-wlm")
		}
	}
	host, address, err := loopbackHost()
	if err != nil {
		t.Skip(err)
	}
	// The path of a socket must be short, which that of t.TempDir is not.
	dir, err := os.MkdirTemp("", "slurm")
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{Conf: filepath.Join(dir, "slurm.conf"), dir: dir}
	t.Cleanup(c.close)
	if err := c.start(host, address); err != nil {
		t.Fatalf("start Slurm: %v\n%s", err, c.Logs())
	}
	return c
}

// Env is what a process needs to use the cluster, as NAME=VALUE.
func (c *Cluster) Env() []string { return []string{"SLURM_CONF=" + c.Conf} }

// Run runs one of Slurm's commands, such as squeue, and returns its output.
func (c *Cluster) Run(program string, args ...string) (string, error) {
	call := exec.Command(program, args...)
	call.Env = c.Env()
	output, err := call.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return strings.TrimSpace(string(output)), err
}

// StopController shuts slurmctld down. Running jobs carry on.
func (c *Cluster) StopController() { c.controller.stop() }

// RestartController stops slurmctld if it runs, and starts it on its saved state.
func (c *Cluster) RestartController() (err error) {
	c.StopController()
	if c.controller, err = c.spawn("slurmctld", "-D"); err != nil {
		return err
	}
	return c.controller.await(func() bool { return strings.Contains(c.controller.log(), "Running as primary controller") })
}

// Logs is what the daemons have printed.
func (c *Cluster) Logs() string { return c.munge.log() + c.controller.log() + c.node.log() }

func (c *Cluster) start(host, address string) error {
	me, err := user.Current()
	if err != nil {
		return err
	}
	ports, err := freePorts(address)
	if err != nil {
		return err
	}
	text := strings.NewReplacer("{host}", host, "{address}", address, "{user}", me.Username, "{dir}", c.dir,
		"{ctldPort}", ports[0], "{nodePort}", ports[1]).Replace(configuration)
	key, socket := filepath.Join(c.dir, "munge.key"), filepath.Join(c.dir, "munge.socket")
	if err := errors.Join(
		os.WriteFile(c.Conf, []byte(text), 0o600),
		os.WriteFile(key, []byte(rand.Text()+rand.Text()), 0o600),
		os.Mkdir(filepath.Join(c.dir, "state"), 0o700),
		os.Mkdir(filepath.Join(c.dir, "spool"), 0o700),
	); err != nil {
		return err
	}
	// Without --force, munged wants a socket that every user can reach.
	c.munge, err = c.spawn("munged", "--foreground", "--force", "--origin="+address, "--key-file="+key, "--socket="+socket,
		"--pid-file="+filepath.Join(c.dir, "munged.pid"), "--seed-file="+filepath.Join(c.dir, "munged.seed"))
	if err != nil {
		return err
	}
	if err := c.munge.await(func() bool { _, err := os.Stat(socket); return err == nil }); err != nil {
		return err
	}
	if err := c.RestartController(); err != nil {
		return err
	}
	if c.node, err = c.spawn("slurmd", "-D", "-N", Node); err != nil {
		return err
	}
	return c.node.await(func() bool {
		state, _ := c.Run("sinfo", "--noheader", "--partition="+Partition, "--format=%t")
		return state == "idle"
	})
}

// close ends the jobs first, since they would outlast slurmd.
func (c *Cluster) close() {
	if c.node != nil && (c.controller.running() || c.RestartController() == nil) {
		_, _ = c.Run("scancel", "--full", "--signal=KILL", "--me")
		_ = c.node.await(func() bool {
			left, err := c.Run("squeue", "--noheader")
			return err != nil || left == ""
		})
	}
	c.node.kill()
	c.controller.kill()
	c.munge.kill()
	_ = os.RemoveAll(c.dir)
}

func freePorts(address string) (ports [2]string, err error) {
	for i := range ports {
		listener, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
		if err != nil {
			return ports, err
		}
		defer func() { _ = listener.Close() }()
		_, ports[i], _ = net.SplitHostPort(listener.Addr().String())
	}
	return ports, nil
}
