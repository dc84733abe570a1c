package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
)

const (
	twoCopies = "rules: [{name: all, copies: 2}]\n"
	noTrash   = "gc: {trash: 1ms}\n"
	// patience only bounds a test that is going to fail.
	patience = 2 * time.Minute
	// anyExit accepts every exit code.
	anyExit = -2
)

// lab is one user's folder, with a configuration, a catalog and stores in it.
// Commands run there, and every path that a test names is relative to it.
type lab struct {
	*testing.T
	dir    string
	config string
	env    []string
	user   *syscall.Credential
}

// emptyLab makes the test parallel.
func emptyLab(t *testing.T) *lab {
	t.Parallel()
	dir, err := os.MkdirTemp(scratch, "lab-")
	l := &lab{T: t, dir: dir, config: "gems.yaml"}
	l.must(err)
	l.must(os.Chmod(dir, 0o755))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return l
}

// newLab starts an archive.
func newLab(t *testing.T, settings string, stores ...string) *lab {
	t.Helper()
	l := emptyLab(t)
	l.configure(settings, stores...)
	l.run(0, "init")
	return l
}

// configure writes the configuration. A store is its name and then any other
// keys; without a url it is the folder of that name.
func (l *lab) configure(settings string, stores ...string) {
	text := "state_dir: " + strings.TrimSuffix(l.config, ".yaml") + ".state\nstores:\n"
	for _, store := range stores {
		if name, _, _ := strings.Cut(store, ","); !strings.Contains(store, "url:") {
			store += ", url: " + l.path(name)
		}
		text += "  - {name: " + store + "}\n"
	}
	l.write(l.config, []byte(text+settings))
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

// expect ends the test, showing the evidence, unless ok.
func (l *lab) expect(ok bool, what string, evidence ...any) {
	l.Helper()
	if !ok {
		l.Fatalf("expected %s; got %+v", what, evidence)
	}
}

func (l *lab) eventually(what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("gave up waiting until %s\n%s", what, l.run(anyExit, "status").text())
		}
	}
}

// serviceID is a user and a group that own nothing on the machine.
const serviceID = 61001

// dropRoot makes permissions bind the programs, even if the test runs as root.
func (l *lab) dropRoot() {
	if os.Geteuid() != 0 {
		return
	}
	l.user = &syscall.Credential{Uid: serviceID, Gid: serviceID}
	l.must(filepath.WalkDir(l.dir, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, serviceID, serviceID) }))
}

// transcript is output that can be read while it is written.
type transcript struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.String()
}

// process is one run of a program.
type process struct {
	lab            *lab
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// start runs a program with the words of line, and then verbatim, as its arguments.
func (l *lab) start(program, line string, verbatim ...string) *process {
	p := &process{lab: l, ended: make(chan struct{})}
	p.cmd = exec.Command(filepath.Join(scratch, program), append(strings.Fields(line), verbatim...)...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = l.dir, &p.stdout, &p.stderr
	p.cmd.Env = slices.Concat([]string{"HOME=" + l.dir, "TMPDIR=" + l.dir, "GEMS_CONFIG=" + l.path(l.config)}, l.env)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: l.user}
	l.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // exits looks at how it ended
		close(p.ended)
	}()
	l.Cleanup(func() { p.signal(syscall.SIGKILL).exits(anyExit) })
	return p
}

// run runs gemsctl, and checks its exit code.
func (l *lab) run(exit int, line string, verbatim ...string) *process {
	l.Helper()
	return l.start("gemsctl", line, verbatim...).exits(exit)
}

// ask is run with --json.
func ask[T any](l *lab, exit int, line string, verbatim ...string) (reply T) {
	l.Helper()
	p := l.run(exit, "--json "+line, verbatim...)
	if err := json.Unmarshal([]byte(p.stdout.String()), &reply); err != nil {
		l.Fatalf("%s\nis not one JSON document: %v", p, err)
	}
	return reply
}

func (p *process) signal(s syscall.Signal) *process {
	_ = p.cmd.Process.Signal(s) // it may have ended
	return p
}

// code is -1 for a process that a signal ended.
func (p *process) code() int { return p.cmd.ProcessState.ExitCode() }

func (p *process) exits(code int) *process {
	p.lab.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		<-p.signal(syscall.SIGQUIT).ended
		p.lab.Fatalf("%s\nhung", p)
	}
	if code != anyExit && p.code() != code || strings.Contains(p.text(), "\ngoroutine ") {
		p.lab.Fatalf("%s\nexited with %d, want %d", p, p.code(), code)
	}
	return p
}

func (p *process) text() string { return p.stdout.String() + p.stderr.String() }

func (p *process) String() string {
	return fmt.Sprintf("%s %q\n%s", filepath.Base(p.cmd.Path), p.cmd.Args[1:], p.text())
}

// says checks that the output has every phrase.
func (p *process) says(phrases ...string) *process {
	p.lab.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(p.text(), phrase) {
			p.lab.Errorf("%s\ndoes not say %q", p, phrase)
		}
	}
	return p
}

// omits checks that the output has none of the phrases.
func (p *process) omits(phrases ...string) *process {
	p.lab.Helper()
	for _, phrase := range phrases {
		if strings.Contains(p.text(), phrase) {
			p.lab.Errorf("%s\nshould not say %q", p, phrase)
		}
	}
	return p
}

// logs waits for a phrase in the output.
func (p *process) logs(phrase string) *process {
	p.lab.Helper()
	p.lab.eventually("the log says "+phrase, func() bool {
		select {
		case <-p.ended:
			p.lab.expect(strings.Contains(p.text(), phrase), phrase+" before the end", p)
		default:
		}
		return strings.Contains(p.text(), phrase)
	})
	return p
}

// serve starts gemsd, and waits until it is ready.
func (l *lab) serve() *process {
	l.Helper()
	daemon := l.start("gemsd", "--config "+l.config)
	l.Cleanup(func() {
		if l.Failed() {
			l.Logf("%.6000s", daemon)
		}
	})
	return daemon.logs(`"ready"`)
}

func (l *lab) status() client.Status { return ask[client.Status](l, anyExit, "status") }

func (l *lab) store(name string) client.StoreStatus {
	l.Helper()
	stores := l.status().Stores
	i := slices.IndexFunc(stores, func(s client.StoreStatus) bool { return s.Name == name })
	l.expect(i >= 0, "a store called "+name, stores)
	return stores[i]
}

func (l *lab) storeIs(name string, state client.StoreState) {
	l.Helper()
	store := l.store(name)
	l.expect(store.State == state, name+" to be "+string(state), store)
}

func (l *lab) healthy() bool { return l.run(anyExit, "status").code() == 0 }

// finds checks an audit's exit code and counts.
func (l *lab) finds(exit int, line string, want client.Findings) {
	l.Helper()
	got := ask[client.AuditReport](l, exit, line)
	want.Checked, want.VerifiedBytes = got.Checked, got.VerifiedBytes
	l.expect(got.Findings == want, fmt.Sprintf("%s to find %+v", line, want), got)
}

// sound checks that every copy is there and good, and that nothing else is.
func (l *lab) sound() {
	l.Helper()
	l.finds(0, "audit --verify", client.Findings{})
}

// lists checks the paths that ls prints.
func (l *lab) lists(line string, want ...client.Path) {
	l.Helper()
	var got []client.Path
	for _, f := range ask[[]client.File](l, 0, line) {
		got = append(got, f.Path)
	}
	l.expect(slices.Equal(got, want), fmt.Sprintf("%s to list %q", line, want), got)
}

// copyOf is the file that holds the start of an archived file on a directory store.
func (l *lab) copyOf(path, store string) string {
	return filepath.Join(store, l.extents(path)[0].Blob.ObjectName())
}

func (l *lab) extents(path string) []client.Location {
	return ask[client.Retrieval](l, 0, "where", path).Extents
}

// holders names the stores with a good copy of the start of a file, in order of name.
func (l *lab) holders(path string) (stores []string) {
	for _, c := range l.extents(path)[0].Stores {
		if c.State == "good" {
			stores = append(stores, c.Store)
		}
	}
	slices.Sort(stores)
	return stores
}

func (l *lab) heldBy(path string, want ...string) {
	l.Helper()
	got := l.holders(path)
	l.expect(slices.Equal(got, want), fmt.Sprint(path, " on ", want), got)
}

// returns checks that get gives back exactly what is at source.
func (l *lab) returns(path, source string, flags ...string) {
	l.Helper()
	l.run(0, "get "+path+" returned", flags...)
	l.same(source, "returned")
	l.remove("returned")
}
