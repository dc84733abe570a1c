package e2e

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

var writeFixture = flag.Bool("write-fixture", false, "replace "+secondFixture+" with an archive that this release writes")

// A fixture is an archive as a format's first release wrote it. Every later
// release must open it whole, so once released it is never written again.
const (
	firstFixture  = "testdata/format1/archive.tar.gz"
	secondFixture = "testdata/format2/archive.tar.gz"
)

// configureFixture names the stores through the working folder, so that the
// journal records no path of the machine that wrote it.
func (l *lab) configureFixture(trash string) {
	l.configure("gc: {trash: "+trash+", versions: 36500d}\n"+
		`rules: [{name: patients, match: ["clinic/**"], copies: 2, stores: [a, b]}, {name: rest, copies: 3}]`,
		"a, url: /proc/self/cwd/a", "b, url: /proc/self/cwd/b", "c, url: /proc/self/cwd/c")
}

// fixtureSources writes what the fixture holds: the live tree, the file in the
// trash, and the earlier version of live/notes.
func (l *lab) fixtureSources() {
	l.write("live/notes", []byte("second draft\n"))
	l.write("live/caf\xe9", []byte("a name in Latin-1\n"))
	l.write("live/zero", nil)
	l.write("live/clinic/scan", []byte("restricted\n"))
	l.write("live/segments", append(bytes.Repeat([]byte("a"), 16<<20), "the second segment\n"...))
	l.write("trashed", []byte("in the trash\n"))
	l.write("earlier", []byte("first draft\n"))
	l.must(os.Mkdir(l.path("live/empty"), 0o755))
	l.must(os.Symlink("notes", l.path("live/link")))
	for _, name := range l.files("live", "trashed", "earlier") {
		l.must(os.Chmod(l.path(name), 0o640))
		l.must(os.Chtimes(l.path(name), time.Time{}, time.Unix(1_700_000_000, 123456789)))
	}
	for _, name := range []string{"live", "live/clinic", "live/empty"} {
		l.must(os.Chmod(l.path(name), 0o755))
	}
}

func (l *lab) tar(args ...string) {
	tar := exec.Command("tar", args...)
	tar.Dir = l.dir
	output, err := tar.CombinedOutput()
	l.expect(err == nil, "tar to succeed", err, string(output))
}

func (l *lab) fixturePath(fixture string) string {
	path, err := filepath.Abs(fixture)
	l.must(err)
	return path
}

// configureSecondFixture has a plain store, an encrypted one, and one that only replicate uses.
func (l *lab) configureSecondFixture() {
	l.configure("gc: {trash: 1ms}\nprices: {storage: 1000000}\nrules: [{name: all, copies: 2, evict: true, host_programs: true}]",
		"a, url: /proc/self/cwd/a", "b, url: /proc/self/cwd/b, encrypt: {key_file: /proc/self/cwd/key}", "c, url: /proc/self/cwd/c, price: {egress: 1}")
}

func TestWriteFixture(t *testing.T) {
	if !*writeFixture {
		t.Skip("run with -write-fixture")
	}
	l := emptyLab(t)
	l.write("in/one", []byte("one\n"))
	l.write("in/two", []byte("two\n"))
	l.makeKey("key")
	l.configureSecondFixture()
	l.dropRoot()
	l.run(0, "init")
	l.run(0, "put in in --meta protein=1ubq --meta T=300")
	l.shell(0, "--in in --meta K=1.50 --out both", "cat in/* >both; echo joined")
	l.double("both", "twice")
	l.double("twice", "pinned")
	l.run(0, "pin pinned")
	l.evicts("both", "twice")
	for _, line := range []string{"rm in/two", "replicate pinned --to c", "gc"} {
		l.run(0, line)
	}
	// Claims name the host.
	l.remove("a/claims", "b/claims", "c/claims")
	parts := []string{"gems.state/catalog.db", "key", "a", "b", "c"}
	l.expect(l.bytesIn("gems.state/catalog.db-wal") == 0, "the whole catalog in one file")
	l.noTrace(filepath.Base(scratch), parts...)
	if host, _ := os.Hostname(); len(host) > 5 {
		l.noTrace(host, parts...)
	}
	l.tar(append([]string{"--owner=0", "--group=0", "--numeric-owner", "-czf", l.fixturePath(secondFixture)}, parts...)...)
}

func TestSecondFormatFixtureOpensWhole(t *testing.T) {
	for name, open := range map[string]func(*lab){
		"through its catalog": func(*lab) {},
		"through recover": func(l *lab) {
			l.remove("gems.state")
			l.run(4, "recover")
			l.run(0, "approve --all")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := emptyLab(t)
			l.tar("--no-same-owner", "-xzf", l.fixturePath(secondFixture))
			l.configureSecondFixture()
			open(l)
			l.run(0, "gc")
			l.lists("match protein==\"1ubq\"&&T>=300", "in/one")
			l.stateIs(client.Evicted, "both", "twice")
			l.expect(l.file("both").Meta == `{"K":1.50}` && l.file("pinned").Pinned, "a parameter and a pin")
			l.run(0, "recipe log both").says("joined")
			l.run(0, "release pinned --dry-run").says("1 file")
			l.unplug("a")
			l.holds("twice", []byte("one\ntwo\none\ntwo\n"))
			l.replug("a")
			l.sound()
		})
	}
}

func TestFirstFormatFixtureOpensWhole(t *testing.T) {
	for name, open := range map[string]func(*lab){
		"through its catalog": func(l *lab) { l.configureFixture("36500d") },
		"through recover": func(l *lab) {
			l.remove("gems.state")
			l.run(anyExit, "recover /proc/self/cwd/c")
			l.confirmStores()
			l.run(0, "recover")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := emptyLab(t)
			l.tar("--no-same-owner", "-xzf", l.fixturePath(firstFixture))
			l.fixtureSources()
			open(l)
			l.sound()
			l.returns("/", "live")
			l.heldBy("clinic/scan", "a", "b")
			l.expect(len(l.extents("segments")) == 2, "two segments")
			l.lists("ls --trash", "trashed")
			versions := ask[[]client.File](l, 0, "ls --versions notes")
			l.expect(len(versions) == 2, "two versions", versions)
			for _, f := range versions {
				if f.Shelf == client.Version {
					l.returns("notes", "earlier", "--at", f.Added.Format(time.RFC3339Nano))
				}
			}

			l.stock(kB, "new")
			l.expect(ask[client.GCReport](l, 0, "gc").FreedBytes == 0, "gc to find everything in use")
			l.run(0, "undelete trashed")
			l.returns("trashed", "trashed")
			l.sound()
		})
	}
}
