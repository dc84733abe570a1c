package executor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	Main()
	actAsHelper()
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

func newJob(t testing.TB, command ...string) Job {
	t.Helper()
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
func fail(t testing.TB, e *Executor, job Job, want string) *Failure {
	t.Helper()
	result, err := e.Run(t.Context(), job)
	var failure *Failure
	if !errors.As(err, &failure) || !strings.Contains(failure.Reason+string(result.Log), want) {
		t.Fatalf("%q: got %v, want a failure with %q\n%s", job.Command, err, want, result.Log)
	}
	return failure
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
