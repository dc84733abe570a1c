package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/gems-archive/gems/client"
)

// evicting lets out/ be evicted with tools from the archive, and host/ with the host's.
const evicting = `rules:
  - {name: results, match: ["out/**"], copies: 2, evict: true}
  - {name: hosted, match: ["host/**"], copies: 2, evict: true, host_programs: true}
`

// runs is what run prints.
type runs struct {
	Reused bool               `json:"reused"`
	Runs   []client.RunResult `json:"runs"`
}

var buildIsing = sync.OnceValue(func() error {
	build := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(scratch, "ising"), "../examples/ising")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
})

// stockIsing stores the example's program and its settings.
func (l *lab) stockIsing() {
	l.must(buildIsing())
	l.write("lattice.txt", []byte("128 40 1\n"))
	l.run(0, "put lattice.txt raw/lattice.txt")
	l.run(0, "put "+filepath.Join(scratch, "ising")+" tools/ising")
}

const isingSweep = "run --tools tools/ising --in raw/lattice.txt --sweep T=2.0,2.6 --out out/T{T} -- ising raw/lattice.txt {T} out/T{T}"

// shell runs a script as a recipe.
func (l *lab) shell(exit int, flags, script string) runs {
	l.Helper()
	return ask[runs](l, exit, "run "+flags+" -- sh -c", script)
}

// double makes a file that is its input twice.
func (l *lab) double(in, out string) runs {
	l.Helper()
	return l.shell(0, "--in "+in+" --out "+out, "cat "+in+" "+in+" >"+out)
}

func (l *lab) file(path string) client.File {
	l.Helper()
	return ask[[]client.File](l, 0, "ls "+path)[0]
}

func (l *lab) stateIs(want client.State, paths ...string) {
	l.Helper()
	for _, path := range paths {
		f := l.file(path)
		l.expect(f.State == want, path+" to be "+string(want), f)
	}
}

// evicts applies a plan, and checks what it evicted.
func (l *lab) evicts(want ...client.Path) client.PlanReport {
	l.Helper()
	report := ask[client.PlanReport](l, 0, "plan --apply")
	l.expect(fmt.Sprint(report.Evict) == fmt.Sprint(want), fmt.Sprint("the eviction of ", want), report)
	return report
}

// holds checks the bytes that get returns.
func (l *lab) holds(path string, want []byte) {
	l.Helper()
	l.run(0, "get "+path+" held")
	got := l.read("held")
	l.expect(string(got) == string(want), "other bytes at "+path, len(got), len(want))
	l.remove("held")
}
