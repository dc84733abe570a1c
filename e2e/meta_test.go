package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

func (l *lab) matches(expr string, want ...client.Path) {
	l.Helper()
	var got []client.Path
	for _, f := range ask[[]client.File](l, 0, "match", expr) {
		got = append(got, f.Path)
	}
	l.expect(slices.Equal(got, want), fmt.Sprintf("%s to find %q", expr, want), got)
}

func (l *lab) tagged(path string, want client.Meta) {
	l.Helper()
	got := ask[client.Meta](l, 0, "meta get", path)
	l.expect(got == want, fmt.Sprintf("%s to have %s", path, want), got)
}

func TestMetadataFindsFilesThroughTheirWholeLife(t *testing.T) {
	for _, daemon := range []bool{false, true} {
		t.Run(fmt.Sprint("daemon=", daemon), func(t *testing.T) {
			const hot = `protein == "1ubq" && temperature >= 300`
			l := newLab(t, twoCopies, "a", "b")
			var gemsd *process
			if daemon {
				gemsd = l.serve()
			}
			l.fill(kB, "src/cold", "src/hot", "src/sub/hotter", "plain")
			l.run(0, "put src runs --meta protein=1ubq --meta temperature=300")
			l.run(0, "put plain plain")
			l.run(0, "meta set runs/cold temperature=77", "note=$(rm -rf); 'x' OR 1=1")
			l.write("runs.csv", []byte("\ufeffRuns;\r\nPath;Temperature\r\nsub/hotter;1.000,5\r\n"))
			l.run(0, "meta import runs.csv --under runs")
			l.matches(hot, "runs/hot", "runs/sub/hotter")
			l.matches(`note == "$(rm -rf); 'x' OR 1=1"`, "runs/cold")
			l.matches(`!has(protein) && size == 1kB && state == "healthy" && copies == 2`, "plain")

			l.run(0, "get out --match", hot)
			l.same("src/sub/hotter", "out/runs/sub/hotter")
			l.run(0, "get runs/sub part --match", hot)
			l.expect(len(l.files("out")) == 2 && len(l.files("part")) == 1 && l.exists("part/hotter"), "only the matches", l.files("out", "part"))

			l.run(0, "mv runs old")
			l.run(0, "rm old/hot")
			l.matches(hot, "old/sub/hotter")
			l.run(0, "undelete old/hot")
			l.run(0, "gc")
			l.matches(hot, "old/hot", "old/sub/hotter")
			before := l.run(0, "ls -r --json").text()
			if daemon {
				gemsd.signal(syscall.SIGTERM).exits(0)
			}
			l.remove("gems.state")
			l.run(0, "recover")
			l.expect(l.run(0, "ls -r --json").text() == before, "the same listing after recover")
			l.matches(hot, "old/hot", "old/sub/hotter")
			l.returns("old", "src")

			l.unplug("a")
			l.matches(`state == "degraded" && name startsWith "hot"`, "old/hot", "old/sub/hotter")
			l.matches(`state == "healthy" || copies > 1`)
		})
	}
}

func TestAFolderGivesItsValuesButTakesNoFilesOwn(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	l.fill(kB, "f")
	for _, path := range []string{"d/follows", "d/own", "d/sub/deep", "d2"} {
		l.run(0, "put f "+path)
	}
	l.run(0, "meta set d/own k=mine")
	l.run(0, "meta set d k=1").says("2 files and 1 folder", "own values of 1 file")
	l.run(0, "meta set d k=2")
	l.run(0, "put f d/later")
	l.matches(`k == 2`, "d/follows", "d/later", "d/sub/deep")
	l.run(0, "meta set d/sub k=3")
	l.run(0, "meta unset d k --dry-run")
	l.tagged("d", `{"k":2}`)
	l.run(0, "meta unset d k")
	l.matches(`has(k)`, "d/own", "d/sub/deep")
	l.expect(l.run(0, "meta get d/sub/deep k").text() == "3\n", "the bare value")
	l.run(1, "meta get d k").says("no key")
	l.run(0, "meta unset d k --override")
	l.matches(`has(k)`)
	l.sound()
}

func TestBadMetadataChangesNothingAndDoubtsAreNamed(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	l.stock(kB, "f", "g")
	l.run(0, "meta set f temperature=warm name=Ada")
	l.write("typo.csv", []byte("path,k\ng,1\nh,2\n"))
	l.run(1, "meta import typo.csv").says("h: it is not in the archive", "line 3")
	l.write("dates.csv", []byte("path,k\ng,01/02/2024\n"))
	l.run(2, "meta import dates.csv").says("line 2", "--dates")
	l.run(0, "meta import dates.csv --dates dmy --dry-run").says("2024-02-01")
	l.run(2, "meta set g k")
	l.run(2, "meta set g", "k="+strings.Repeat("x", client.MaxMetaSize)).says("limit")
	l.run(2, "put g h --meta =1")
	l.tagged("g", "")

	l.run(2, "match", `temperature >= && x`).says("column 16", "^")
	l.run(2, "get out --match", "")
	l.run(1, "get nowhere out --match", "size > 0")
	l.run(0, "match", `temprature > 1`).says("did you mean temperature")
	l.run(0, "match", `temperature > 1`).says(`"warm"`)
	l.run(0, "match", `name == "Ada"`).says("meta.name")
	l.matches(`meta.name == "Ada" && Temperature == "warm"`, "f")
	l.run(0, "put f docs/").says(`"docs/f"`)
}
