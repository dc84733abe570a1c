//go:build linux

package executor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// actAsHelper lets the test binary be a job's command, or a controller to kill.
func actAsHelper() {
	if len(os.Args) < 4 || os.Args[1] != "helper" {
		return
	}
	var err error
	switch action, target := os.Args[2], os.Args[3]; action {
	case KindLocal, KindSlurm:
		_, err = New(Options{Kind: action}).Run(context.Background(), Job{Dir: target, Command: os.Args[4:]})
	case "io_uring":
		_, _, err = unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0)
	default:
		_, err = net.Dial(action, target)
	}
	if err != nil {
		fmt.Println("refused:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func self(t *testing.T) string {
	path, err := os.Executable()
	must(t, err)
	return path
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until " + what)
		}
	}
}

// openFolder is one that file modes would let any user into.
func openFolder(t *testing.T) string {
	folder := t.TempDir()
	must(t, errors.Join(os.Chmod(folder, 0o777), os.Chmod(filepath.Dir(folder), 0o755)))
	return folder
}

func TestFilesOutsideAreOutOfReach(t *testing.T) {
	outside, programs := openFolder(t), openFolder(t)
	secret := write(t, outside+"/secret", "secret", 0o666)
	visible := write(t, programs+"/lib/visible", "visible", 0o666)
	hidden := write(t, programs+"/lib/gems.yaml", "secret", 0o666)
	write(t, programs+"/state/catalog", "secret", 0o666)
	t.Setenv("HOME", programs)
	key := write(t, programs+"/.ssh/id", "secret", 0o666)
	must(t, os.Symlink(hidden, programs+"/link"))
	inherited, err := unix.Open(secret, unix.O_RDONLY, 0)
	must(t, err)
	defer func() { must(t, unix.Close(inherited)) }()

	e := New(Options{Programs: []string{programs}, Hidden: []string{hidden, programs + "/state"}})
	expect(t, succeed(t, e, newJob(t, "cat", visible)), "visible")
	for _, script := range []string{
		"cat " + secret, "stat " + secret, "chmod 600 " + secret, "echo > " + outside + "/new", "ln -s " + secret + " l; cat l",
		"cat " + hidden, "cat " + key, "cat " + programs + "/link", "cat " + programs + "/state/catalog",
		"echo > " + visible, "chmod 600 " + visible, "touch " + visible, "rm " + visible, "ln " + visible + " l",
		fmt.Sprintf("cat /proc/self/fd/%d", inherited), fmt.Sprintf("cat /proc/1/fd/%d", inherited), "cat /proc/1/root" + secret,
		"echo > in/a", "chmod 777 in/a", "rm in/a", "mv in/a b", "echo > folder/new", "unshare --user true",
	} {
		job := shell(t, script)
		write(t, Work(job.Dir)+"/in/a", "input", 0o666)
		write(t, Work(job.Dir)+"/folder/a", "input", 0o666)
		job.Inputs = []string{"in/a", "folder"}
		fail(t, e, job, "exited with status")
	}
	expect(t, read(t, visible), "visible")
}

func TestHiddenFileStaysHiddenWhenReplaced(t *testing.T) {
	programs := openFolder(t)
	hidden := write(t, programs+"/gems.yaml", "old", 0o666)
	job := shell(t, "touch started; until [ -e go ]; do sleep 0.01; done; cat "+hidden)
	done := start(t.Context(), New(Options{Programs: []string{programs}, Hidden: []string{hidden}}), job)
	awaitStart(t, job)
	must(t, os.Rename(write(t, hidden+".new", "new", 0o666), hidden))
	write(t, Work(job.Dir)+"/go", "", 0o644)
	if got := <-done; !strings.Contains(string(got.Log), "No such file") {
		t.Errorf("got %q, %v", got.Log, got.err)
	}
}

func TestSocketsAreOutOfReach(t *testing.T) {
	folder := openFolder(t)
	packets, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	defer func() { must(t, packets.Close()) }()
	targets := []net.Addr{packets.LocalAddr()}
	for address, network := range map[string]string{"127.0.0.1:0": "tcp", folder + "/s": "unix", "@" + folder: "unix"} {
		listener, err := net.Listen(network, address)
		must(t, err)
		defer func() { must(t, listener.Close()) }()
		targets = append(targets, listener.Addr())
	}
	must(t, os.Chmod(folder+"/s", 0o777))
	e := New(Options{})
	for _, target := range targets {
		command := []string{self(t), "helper", target.Network(), target.String()}
		must(t, exec.Command(command[0], command[1:]...).Run())
		fail(t, e, newJob(t, command...), "refused:")
	}
	fail(t, e, newJob(t, self(t), "helper", "io_uring", ""), "not implemented")
}

func TestOtherProcessesAreOutOfReach(t *testing.T) {
	other := exec.Command("sleep", "600")
	must(t, other.Start())
	defer func() { _, _ = other.Process.Kill(), other.Wait() }()
	e := New(Options{})
	for _, script := range []string{"kill -0 %d", "cat /proc/%d/cmdline"} {
		fail(t, e, shell(t, fmt.Sprintf(script, other.Process.Pid)), "No such")
	}
	fail(t, e, shell(t, "cat /proc/1/environ"), "Permission denied")
	status := succeed(t, e, shell(t, "grep -E '^(CapPrm|CapEff|CapAmb|NoNewPrivs)' /proc/self/status | cut -f2"))
	expect(t, status, strings.Repeat("0000000000000000\n", 3)+"1\n")
}

type outcome struct {
	Result
	err error
}

func start(ctx context.Context, e *Executor, job Job) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		result, err := e.Run(ctx, job)
		done <- outcome{result, err}
	}()
	return done
}

func awaitStart(t *testing.T, job Job) {
	t.Helper()
	eventually(t, "the command started", func() bool { return exists(Work(job.Dir) + "/started") })
}

// straggler leaves a process in a session of its own, which holds a lock.
const straggler = `(setsid flock lock sh -c 'touch started; sleep 600' &); until [ -e started ]; do sleep 0.01; done; `

func stragglerIsGone(t *testing.T, job Job) bool {
	lock, err := os.Open(Work(job.Dir) + "/lock")
	must(t, err)
	defer func() { must(t, lock.Close()) }()
	return unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
}

func TestNoProcessOutlivesTheRun(t *testing.T) {
	job := shell(t, straggler)
	succeed(t, New(Options{}), job)
	if !stragglerIsGone(t, job) {
		t.Error("a process outlived the command")
	}

	job = shell(t, straggler+"sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	done := start(ctx, New(Options{}), job)
	awaitStart(t, job)
	if stragglerIsGone(t, job) {
		t.Error("the lock shows nothing")
	}
	cancel()
	if err := (<-done).err; !errors.Is(err, context.Canceled) || !stragglerIsGone(t, job) {
		t.Errorf("a process outlived the cancelled run, or it gave %v", err)
	}

	job = shell(t, straggler+"sleep 600")
	killControllerOf(t, KindLocal, job)
	eventually(t, "the command ended with its controller", func() bool { return stragglerIsGone(t, job) })
}

// killControllerOf runs the job from another process, and kills that once the command runs.
func killControllerOf(t *testing.T, kind string, job Job) {
	controller := exec.Command(self(t), append([]string{"helper", kind, job.Dir}, job.Command...)...)
	must(t, controller.Start())
	defer func() { _, _ = controller.Process.Kill(), controller.Wait() }()
	awaitStart(t, job)
}

func TestRefusesToRunWithoutNamespaces(t *testing.T) {
	// A confined command has none to offer, like a locked-down machine.
	job := newJob(t, self(t), "helper", KindLocal, "/tmp/inner", "touch", "ran")
	fail(t, New(Options{}), job, "cannot confine the command")
	if exists(Work(job.Dir+"/tmp/inner") + "/ran") {
		t.Error("the command ran")
	}
}

// Root and other users are confined by different means.
func TestAllHoldsForAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the other tests already run as an ordinary user")
	}
	const user = 64123
	folder := openFolder(t)
	tests := exec.Command(write(t, folder+"/tests", read(t, self(t)), 0o755), "-test.skip=Slurm")
	tests.Dir, tests.Env = folder, append(os.Environ(), "TMPDIR="+folder)
	tests.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	if output, err := tests.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
