package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

var (
	kills    = flag.Int("kills", 25, "how many times the SIGKILL test kills a program")
	killSeed = flag.Uint64("kill-seed", 1, "the seed of the SIGKILL test's choices")
)

var killStores = []string{"a", "b", "c", "d"}

// slaughter is a history of commands, many of them killed.
type slaughter struct {
	*lab
	random *rand.Rand
	// kept has the folders whose put was acknowledged, oldest first.
	kept    []string
	folders int
	// lifetime estimates how long each victim runs, so that kills fall all over it.
	lifetime map[string]time.Duration
	killed   map[string]int
	total    int
}

func TestSIGKILLLosesNothingAcknowledgedAndLeaksNothing(t *testing.T) {
	s := &slaughter{
		lab:    newLab(t, twoCopies+"gc: {trash: 1ms, schedule: '@every 1s'}\naudit: {list: '@every 1s'}\n", killStores...),
		random: rand.New(rand.NewPCG(*killSeed, 0)), lifetime: map[string]time.Duration{}, killed: map[string]int{},
	}
	const killsPerReckoning = 50
	rounds := []func(){s.killPut, s.killRepair, s.killGC, s.killDrain, s.killDaemon}
	for s.total < *kills {
		for goal := min(s.total+killsPerReckoning, *kills); s.total < goal; {
			rounds[s.random.IntN(len(rounds))]()
		}
		s.reckon()
		t.Logf("seed %d: %d kills %v", *killSeed, s.total, s.killed)
	}
}

// strike kills victim at a random moment, unless work ends first.
func (s *slaughter) strike(kind string, victim, work *process) {
	if s.lifetime[kind] == 0 {
		s.lifetime[kind] = 200 * time.Millisecond
	}
	// The first part of a run is only the program starting.
	moment := time.Duration((0.15 + 0.85*s.random.Float64()) * float64(s.lifetime[kind]))
	select {
	case <-time.After(moment):
		s.lifetime[kind] += s.lifetime[kind] / 16
	case <-work.ended:
		s.lifetime[kind] -= s.lifetime[kind] / 4
	}
	if victim.signal(syscall.SIGKILL).exits(anyExit).code() == -1 {
		s.killed[kind]++
		s.total++
	}
}

// gamble runs a command that may be killed, and reports whether it succeeded.
func (s *slaughter) gamble(kind, line string) bool {
	s.Helper()
	p := s.start("gemsctl", line)
	s.strike(kind, p, p)
	s.expect(p.code() <= 0, "success or a kill", p)
	return p.code() == 0
}

// newFolder has small files, content that other folders have too, and sometimes a large file.
func (s *slaughter) newFolder() string {
	s.folders++
	folder := fmt.Sprint("run", s.folders)
	s.fill(1+s.random.IntN(60*kB), numbered(folder+"/f", 1+s.random.IntN(6))...)
	s.write(folder+"/shared", noise(fmt.Sprint(s.random.IntN(4)), 20*kB))
	if s.random.IntN(4) == 0 {
		s.write(folder+"/large", noise(fmt.Sprint(s.random.IntN(6)), unpacked))
	}
	return folder
}

// conclude keeps a folder if its put was acknowledged or is now run again, and otherwise gives it up.
func (s *slaughter) conclude(folder string, acknowledged bool) {
	if !acknowledged && s.random.IntN(2) == 0 {
		s.run(anyExit, "rm -r "+folder)
		s.remove(folder)
		return
	}
	if !acknowledged {
		s.run(0, "put", folder, folder)
	}
	const mostKept = 5
	if s.kept = append(s.kept, folder); len(s.kept) > mostKept {
		s.retire()
	}
}

// retire checks the oldest folder, and removes it.
func (s *slaughter) retire() {
	folder := s.kept[0]
	s.kept = s.kept[1:]
	s.returns(folder, folder)
	s.run(0, "rm -r "+folder)
	s.remove(folder)
}

func (s *slaughter) killPut() {
	folder := s.newFolder()
	s.conclude(folder, s.gamble("put", "put "+folder+" "+folder))
}

func (s *slaughter) killRepair() {
	folder := s.newFolder()
	s.run(0, "put --first-copy", folder, folder)
	s.conclude(folder, true)
	s.gamble("repair", "repair")
}

func (s *slaughter) killGC() {
	if len(s.kept) > 1 {
		s.retire()
	}
	s.gamble("gc", "gc --yes")
}

func (s *slaughter) killDrain() {
	store := killStores[s.random.IntN(len(killStores))]
	for range 2 {
		if s.gamble("drain", "store drain "+store) {
			break
		}
	}
	s.run(0, "store resume "+store)
}

// killDaemon strikes while gemsd takes a put, collects, and does whatever is due.
func (s *slaughter) killDaemon() {
	folder, daemon := s.newFolder(), s.serve()
	put, gc := s.start("gemsctl", "put", folder, folder), s.start("gemsctl", "gc --yes")
	s.strike("gemsd", daemon, put)
	gc.exits(anyExit)
	s.conclude(folder, put.exits(anyExit).code() == 0)
}

// reckon checks that one audit, repair and gc leave every kept folder, and nothing else.
func (s *slaughter) reckon() {
	s.run(anyExit, "audit")
	s.run(0, "repair")
	s.run(0, "gc --yes")
	s.sound()
	for _, folder := range s.kept {
		s.returns(folder, folder)
	}
	copies := map[string]int{}
	for _, f := range ask[[]client.File](s.lab, 0, "ls -r") {
		s.expect(slices.Contains(s.kept, string(f.Path.Parent())), "only the kept folders", f)
		for _, extent := range s.extents(string(f.Path)) {
			copies[extent.Blob.String()] = 0
		}
	}
	for _, name := range s.files(killStores...) {
		_, used := copies[filepath.Base(name)]
		if used {
			copies[filepath.Base(name)]++
		}
		s.expect(used || strings.Contains(name, "/journal/") || strings.HasSuffix(name, ".here") || filepath.Base(name) == "gems-store.json", "no leak", name)
	}
	for hash, count := range copies {
		s.expect(count == 2, "two copies of "+hash, count)
	}
}
