package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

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

// watchSources shows `go test` the files that the programs are built from. It
// cannot see a build in another process, and would reuse an old result.
var watchSources = sync.OnceValue(func() error {
	return filepath.WalkDir("..", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && slices.Contains([]string{".go", ".sql", ".yaml", ".service", ".mod"}, filepath.Ext(name)) {
			_, err = os.Stat(name)
		}
		return err
	})
})

// emptyLab makes the test parallel.
func emptyLab(t *testing.T) *lab {
	t.Parallel()
	dir, err := os.MkdirTemp(scratch, "lab-")
	l := &lab{T: t, dir: dir, config: "gems.yaml"}
	l.must(err)
	l.must(os.Chmod(dir, 0o755))
	l.must(watchSources())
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
