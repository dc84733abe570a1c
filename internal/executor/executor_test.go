//go:build linux

package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	Main()
	actAsHelper()
	syscall.Umask(0o022)
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, content string, mode os.FileMode) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), mode))
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

var confinement = sync.OnceValue(func() error { return CanConfine(context.Background()) })

// requireConfinement skips the test if the machine lacks what the docs ask for, unless CI=true.
func requireConfinement(t testing.TB) {
	t.Helper()
	_, lack := landlockVersion()
	if err := confinement(); err != nil && strings.Contains(err.Error(), namespaceAdvice) {
		lack = err
	}
	if lack != nil && os.Getenv("CI") != "true" {
		t.Skip(lack)
	}
}

func newJob(t testing.TB, command ...string) Job {
	t.Helper()
	requireConfinement(t)
	dir := filepath.Join(t.TempDir(), "job %j $x")
	must(t, os.MkdirAll(Work(dir), 0o700))
	t.Cleanup(func() { must(t, Remove(dir)) })
	return Job{Dir: dir, Command: command, Timeout: time.Minute}
}

func shell(t testing.TB, script string) Job { return newJob(t, "sh", "-ec", script) }

// succeed returns the log of a job that must succeed.
func succeed(t testing.TB, e *Executor, job Job) string {
	t.Helper()
	result, err := e.Run(t.Context(), job)
	if err != nil {
		t.Fatalf("%q: %v\n%s", job.Command, err, result.Log)
	}
	return string(result.Log)
}

// fail checks that the job fails, and that the reason or the log holds want.
func fail(t testing.TB, e *Executor, job Job, want string) Failure {
	t.Helper()
	result, err := e.Run(t.Context(), job)
	var failure *Failure
	if !errors.As(err, &failure) || !strings.Contains(failure.Reason+string(result.Log), want) {
		t.Fatalf("%q: got %v, want a failure with %q\n%s", job.Command, err, want, result.Log)
	}
	return *failure
}

func expect(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRunsInItsFolderWithAFixedEnvironment(t *testing.T) {
	t.Setenv("SECRET", "inherited")
	job := shell(t, `cat in/a > out; echo "$T $SECRET $TZ $PWD $(id -u)" > /dev/stdout; echo err > /dev/stderr`)
	write(t, Work(job.Dir)+"/in/a", "input", 0o600)
	job.Inputs, job.Env = []string{"in/a"}, []string{"T=$(300);\xff"}
	expect(t, succeed(t, New(Options{}), job), "$(300);\xff  UTC /gems/work 65534\nerr\n")
	expect(t, read(t, Work(job.Dir)+"/out"), "input")
}

func TestOrdinaryProgramsWork(t *testing.T) {
	for program, script := range map[string]string{
		"awk":  `head -c 9 /dev/urandom > /dev/null; f=$(mktemp); echo 6 7 > $f; mkdir d; mv $f d/f; awk '{print $1*$2}' d/f`,
		"bash": `bash -c 'cat <(echo 42)'`,
		"gcc":  `echo 'int main(){return 42;}' > a.c; gcc a.c; ./a.out || echo $?`,
		"python3": `python3 -c 'import multiprocessing as m
with m.Pool(2) as p, m.Manager() as s: print(sum(s.list(p.map(abs, [-40, 2]))))'`,
	} {
		t.Run(program, func(t *testing.T) {
			if !exists("/usr/bin/"+program) && !exists("/bin/"+program) {
				t.Skip(program + " is not installed")
			}
			expect(t, succeed(t, New(Options{}), shell(t, script)), "42\n")
		})
	}
}

func TestFailuresSayWhatHappened(t *testing.T) {
	e := New(Options{})
	fail(t, e, shell(t, "exit 3"), "status 3")
	fail(t, e, shell(t, "kill -9 $$"), "signal 9")
	fail(t, e, newJob(t), "empty")
	fail(t, e, newJob(t, "echo", "a\x00"), "NUL")
	fail(t, e, newJob(t, "echo", strings.Repeat("x", 4<<20)), "too long")
	fail(t, e, newJob(t, "no-such-program"), `"no-such-program" was not found`)
	for content, want := range map[string]string{"#!/no/such/shell\n": "/no/such/shell", "echo": "needs a first line"} {
		job := newJob(t, "./script")
		write(t, Work(job.Dir)+"/script", content, 0o755)
		fail(t, e, job, want)
	}
	job := shell(t, "sleep 600")
	job.Timeout = 50 * time.Millisecond
	if !fail(t, e, job, "time limit of 50ms").TimedOut {
		t.Error("the failure is not marked as a time-out")
	}
}

func TestLogKeepsItsHeadAndTail(t *testing.T) {
	log := succeed(t, New(Options{}), shell(t, "echo first; head -c 9000000 /dev/zero; echo last"))
	if len(log) > maxLog || !strings.HasPrefix(log, "first\n") || !strings.HasSuffix(log, "last\n") || !strings.Contains(log, "bytes left out") {
		t.Errorf("the log has %d bytes, and lacks an end or the mark", len(log))
	}
}

func TestOutputsCanBeReadWhateverTheirModes(t *testing.T) {
	job := shell(t, "mkdir d /tmp/d; echo x | tee d/f /tmp/d/f; chmod 0 d/f d /tmp/d /tmp .")
	succeed(t, New(Options{}), job)
	expect(t, read(t, Work(job.Dir)+"/d/f"), "x\n")
}

func TestProgramFromAPrivateFolder(t *testing.T) {
	folder := t.TempDir()
	program := write(t, folder+"/sim", "#!/bin/sh\nls \"$(dirname \"$0\")\"\n", 0o700)
	write(t, folder+"/neighbour", "private", 0o644)
	link := t.TempDir() + "/link"
	must(t, os.Symlink(program, link))
	e := New(Options{})
	expect(t, succeed(t, e, newJob(t, program)), "sim\n")
	expect(t, succeed(t, e, newJob(t, link)), "link\n")
	job := newJob(t, "sim")
	job.Program = program
	expect(t, succeed(t, e, job), "sim\n")
	fail(t, New(Options{Hidden: []string{folder}}), newJob(t, program), "not found")

	job = newJob(t, "echo", "system")
	job.Program = write(t, folder+"/shims/echo", "#!/bin/sh\nexit 1\n", 0o755)
	expect(t, succeed(t, e, job), "system\n")
}

func TestStampsFollowThePrograms(t *testing.T) {
	folder := t.TempDir()
	interpreter := write(t, folder+"/bin/interpreter", "#!/bin/sh\n", 0o755)
	program := write(t, folder+"/bin/sim", "#!/usr/bin/env interpreter\n", 0o755)
	private := write(t, t.TempDir()+"/private", "#!"+interpreter+"\n", 0o755)
	e := New(Options{Programs: []string{folder}})
	stamps := func() []string {
		return []string{
			e.HostStamp(),
			e.ProgramStamp([]string{"sim"}, ""),
			e.ProgramStamp([]string{"private"}, private),
			e.ProgramStamp([]string{"env", "A=1", "sim"}, ""),
			e.ProgramStamp([]string{"sh", "-c", "true;sim<in"}, ""),
			e.ProgramStamp([]string{"sh", "-ec", "x=$(" + program + ")"}, ""),
		}
	}
	unrelated := e.ProgramStamp([]string{"echo", "sim"}, "")
	for _, change := range []func(){
		func() { write(t, interpreter, "#!/bin/sh\n# upgraded\n", 0o755) },
		func() { must(t, os.Remove(interpreter)) },
	} {
		before := stamps()
		expect(t, strings.Join(stamps()[1:], " "), strings.Join(before[1:], " "))
		change()
		for i, after := range stamps() {
			if after == before[i] {
				t.Errorf("stamp %d did not change", i)
			}
		}
	}
	expect(t, e.ProgramStamp([]string{"echo", "sim"}, ""), unrelated)
}

func TestCanConfineLeavesNothing(t *testing.T) {
	requireConfinement(t)
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	must(t, CanConfine(t.Context()))
	must(t, os.Remove(folder))
}

func TestReserved(t *testing.T) {
	for name, want := range map[string]bool{"PATH": true, "LD_PRELOAD": true, "BASH_ENV": true, "T": false, "path": false} {
		if Reserved(name) != want {
			t.Errorf("Reserved(%q) is not %v", name, want)
		}
	}
}

func BenchmarkStart(b *testing.B) {
	e, job := New(Options{}), newJob(b, "true")
	for b.Loop() {
		succeed(b, e, job)
	}
}
