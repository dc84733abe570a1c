package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestSweepIsMatchedEvictedAndFetchedAgain(t *testing.T) {
	for _, daemon := range []bool{false, true} {
		t.Run(fmt.Sprint("daemon=", daemon), func(t *testing.T) {
			l := newLab(t, evicting+"prices: {storage: 0.2, compute: 0.085}\n", "a", "b")
			if daemon {
				l.serve()
			}
			l.stockIsing()
			l.expect(!ask[runs](l, 0, isingSweep).Reused && ask[runs](l, 0, isingSweep).Reused, "one run, and then none")
			l.run(0, "get out first")
			before := l.bytesIn("a/blobs")
			l.run(0, "plan").says("Would evict")
			l.expect(l.bytesIn("a/blobs") == before, "a plan alone to change nothing")

			report := ask[client.PlanReport](l, 0, "plan --apply")
			l.stateIs(client.Evicted, "out/T2.0/frames.pgm", "out/T2.6/frames.pgm")
			l.expect(before-l.bytesIn("a/blobs") >= 2*128*128*40 && report.Cost < report.StoreAllCost, "the space to be freed", report)
			l.lists(`match T>2.5&&state=="evicted"&&size>100kB`, "out/T2.6/frames.pgm")
			l.run(0, "get out again").says("Rebuilding", "wait")
			l.same("first", "again")
			l.expect(ask[runs](l, 0, isingSweep).Reused, "evicted results to count as made")
			l.sound()
		})
	}
}

func TestOnlyProvenRecipesEvict(t *testing.T) {
	l := newLab(t, evicting, "a", "b")
	l.stockIsing()
	l.stock(1<<20, "raw/in")
	l.fill(1<<20, "single", "wrong")
	l.run(0, "put --copies 1 single raw/single")
	l.run(0, "put wrong host/wrong")
	l.run(0, "recipe add --in raw/in --out host/wrong -- cp raw/in host/wrong")
	l.shell(0, "--in raw/in --out host/second host/day host/steady", "for f in second day steady; do cat raw/in raw/in >host/$f; done; date >>host/second; date +%F >>host/day")
	l.shell(0, "--out host/download", "seq 200000 >host/download")
	l.double("raw/single", "host/weak")
	l.shell(0, "--in raw/in --out out/bare", "cat raw/in raw/lattice.txt raw/in raw/in >out/bare; true")
	l.shell(0, "--tools tools/ising --in raw/lattice.txt --out out/shell", "ising raw/lattice.txt 2 out/shell")
	l.shell(0, "--in raw/in --out else/x", "seq 300000 >else/x")
	l.shell(0, "--in raw/in --out host/pinned/x", "seq 400000 >host/pinned/x")
	l.run(0, "pin host/pinned")

	l.evicts("host/steady")
	l.run(0, "plan").says("Nothing to evict", "other bytes", "like a download", `"raw/single", which has 1`, "host_programs", "evict: true", "pinned")
	l.run(1, "recipe trial host/day").says("irreplaceable")
	l.run(0, "unpin host")
	l.evicts("host/pinned/x")
}

func TestTimestampsNeverPassATrial(t *testing.T) {
	l := newLab(t, evicting, "a", "b")
	l.stock(1<<20, "raw/in")
	for i, stamp := range []string{"date +%Y", "date +%B", "date +%A", "date -u +%F", "date -u +%D", "date -u +%s", "date -u '+%b %e'", "date -u +%F | gzip -n", "date -u +%Y", "date -u +%B", ":>/tmp/x; date -u -r /tmp/x +%y%m | gzip -n", "stat -c %z raw/in | cut -c1-4"} {
		l.shell(0, fmt.Sprint("--env TZ=CET-1 --in raw/in --out host/", i), fmt.Sprintf("(cat raw/in; echo; %s) >host/%d", stamp, i))
	}
	l.must(os.Symlink("in", l.path("raw/link")))
	l.run(0, "put raw raw")
	l.shell(0, "--in raw --out host/tar", "tar -cf host/tar raw")
	l.evicts("host/tar")
}

func TestDescribedRecipeIsNoResultUntilItIsProved(t *testing.T) {
	l := newLab(t, evicting, "a", "b")
	l.stock(1000, "raw/in", "res/wrong")
	const wrong = "--in raw/in --out res/wrong -- cp raw/in res/wrong"
	l.run(0, "recipe add "+wrong)
	l.run(1, "run "+wrong).says("--replace")
	l.holds("res/wrong", l.read("res/wrong"))

	const right = "--in raw/in --out res/right -- cp raw/in res/right"
	l.run(0, "put raw/in res/right")
	l.run(0, "recipe add "+right)
	l.run(0, "recipe trial res/right")
	l.expect(ask[runs](l, 0, "run "+right).Reused, "a proved recipe to be reused")
}

func TestSealedRunHasOnlyItsTools(t *testing.T) {
	l := newLab(t, evicting, "a", "b")
	l.stockIsing()
	l.shell(1, "--sealed --tools tools/ising --out out/x", "ising raw/lattice.txt 2 out/x")
	l.run(0, "run --sealed --tools tools/ising --in raw/lattice.txt --out out/x -- ising raw/lattice.txt 2 out/x")
	l.run(0, "recipe trial out").says("no host program in reach")
}

func TestStrictRuleNeverLeansOnTheHostThroughAnInput(t *testing.T) {
	l := newLab(t, evicting+"prices: {storage: 10}\n", "a", "b")
	l.stockIsing()
	l.shell(0, "--in raw/lattice.txt --out host/lattice", "cat raw/lattice.txt >host/lattice; seq 100000 >>host/lattice")
	l.run(0, "run --tools tools/ising --in host/lattice --out out/x -- ising host/lattice 2 out/x")
	l.evicts("host/lattice")
	l.run(0, "pin host/lattice").says("Rebuilt and stored 1")
	l.run(0, "plan --apply")
	l.stateIs(client.Evicted, "out/x/frames.pgm")
}

func TestInputsOfEvictedFilesAreHeldAtTheirCount(t *testing.T) {
	l := newLab(t, evicting+"gc: {trash: 1ms, versions: 1ms}\n", "a", "b")
	l.stock(1<<20, "raw/removed", "raw/replaced", "raw/thinned")
	want := slices.Concat(l.read("raw/removed"), l.read("raw/replaced"), l.read("raw/thinned"))
	l.shell(0, "--in raw --out host/all", "cat raw/* >host/all")
	l.evicts("host/all")

	l.run(0, "rm raw/removed").says("kept for as long as")
	l.write("raw/replaced", []byte("truncated"))
	l.run(0, "put --replace raw/replaced raw/replaced")
	l.run(0, "put --copies 1 raw/thinned raw/thinned")
	l.run(0, "gc --yes")
	l.unplug("a")
	l.holds("host/all", want)
	l.replug("a")
	l.unplug("b")
	l.holds("host/all", want)
	l.replug("b")

	l.run(0, "rm host/all").omits("kept for")
	l.run(0, "gc --yes")
	l.run(0, "gc --yes")
	l.expect(l.bytesIn("a/blobs", "b/blobs") < 1<<20+1<<16, "only one copy of one input to stay", l.bytesIn("a/blobs", "b/blobs"))
	l.noTrace("host/all", "a", "b")
}

func TestRottenInputStopsAnEviction(t *testing.T) {
	l := newLab(t, evicting, "a", "b")
	l.stock(5<<20, "raw/in")
	l.double("raw/in", "host/x")
	l.rotIn("raw/in", "b")
	l.evicts()
	l.run(0, "repair")
	l.evicts("host/x")

	l.rotIn("raw/in", "a", "b")
	l.remove(l.copyOf("raw/in", "a"))
	l.run(4, "audit --verify")
	l.stateIs(client.Unavailable, "host/x")
	l.run(4, "get host/x x").says("raw/in")
	l.run(anyExit, "problems").says("cannot be rebuilt")
	l.run(0, "put raw/in raw/in")
	l.holds("host/x", bytes.Repeat(l.read("raw/in"), 2))
}

func TestChangedHostProgramIsNoticedAndNeverGivesWrongBytes(t *testing.T) {
	l := newLab(t, evicting, "a", "b")
	l.stock(1<<20, "raw/in")
	program := func(name, body string) string {
		l.must(os.WriteFile(l.path(name), []byte("#!/bin/sh\n"+body+"\n"), 0o755))
		return l.path(name)
	}
	l.run(0, "run --in raw/in --out host/same -- "+program("same", "cat raw/in raw/in >host/same"))
	l.run(0, "run --in raw/in --out host/other -- "+program("other", "cat raw/in raw/in raw/in >host/other"))
	l.evicts("host/other", "host/same")
	l.expect(ask[client.AuditReport](l, 0, "audit").RestoredFiles == 0, "nothing to do while the programs stay")

	program("same", "# upgraded\ncat raw/in raw/in >host/same")
	program("other", "cat raw/in raw/in raw/in | tr a b >host/other")
	l.run(4, "get host/other other.out").says("other bytes")
	l.expect(!l.exists("other.out"), "no wrong bytes")
	report := ask[client.AuditReport](l, 4, "audit")
	l.expect(report.RestoredFiles == 1 && len(report.Stranded) == 1 && report.Stranded[0].Path == "host/other", "one stored again and one named", report)
	l.stateIs(client.Healthy, "host/same")

	program("other", "cat raw/in raw/in raw/in >host/other")
	l.run(0, "audit")
	l.stateIs(client.Healthy, "host/other")
}

func TestTenReadersShareOneRebuild(t *testing.T) {
	l := newLab(t, evicting+"prices: {storage: 1000}\n", "a", "b")
	l.stock(1<<20, "raw/in")
	program := func(last string) {
		l.must(os.WriteFile(l.path("make"), []byte("#!/bin/sh\nsleep "+last+"\ncat raw/in raw/in >host/x\n"), 0o755))
	}
	program("0")
	l.run(0, "run --timeout 4s --in raw/in --out host/x -- "+l.path("make"))
	l.evicts("host/x")
	readAtOnce := func(exit int) {
		var readers []*process
		for i := range 10 {
			readers = append(readers, l.start("gemsctl", fmt.Sprintf("get host/x %d-%d", exit, i)))
		}
		for _, reader := range readers {
			reader.exits(exit)
		}
	}
	program("1")
	readAtOnce(0)
	program("60")
	readAtOnce(4)
	failures := slices.DeleteFunc(ask[[]client.Event](l, 0, "log host/x"), func(e client.Event) bool { return e.Action != "failed" })
	l.expect(len(failures) == 1 && strings.Contains(failures[0].Reason, "time limit"), "one run that met its limit", failures)
	l.run(0, "recipe log host/x").says("Last failure")
	l.expect(l.bytesIn("gems.state/work") == 0, "an empty scratch folder", l.files("gems.state/work"))
}

func TestLostFileIsRebuiltByRepairAndByTheDaemon(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(3<<20, "raw/in")
	l.double("raw/in", "res/x")
	want := bytes.Repeat(l.read("raw/in"), 2)
	lose := func() { l.remove(l.copyOf("res/x", "a"), l.copyOf("res/x", "b")) }
	lose()
	l.holds("res/x", want)
	l.run(4, "audit")
	l.expect(ask[client.RepairReport](l, 0, "repair").RebuiltFiles == 1, "a rebuild")
	l.heldBy("res/x", "a", "b")

	lose()
	l.serve()
	l.eventually("gemsd has rebuilt it", func() bool { return l.exists(l.copyOf("res/x", "a")) && l.healthy() })
	l.sound()
}

func TestRecoveredRecipesWaitForApproval(t *testing.T) {
	l := newLab(t, evicting, "a", "b")
	l.stock(1<<20, "raw/in")
	l.double("raw/in", "host/mid")
	l.double("host/mid", "host/end")
	l.evicts("host/end", "host/mid")
	l.remove("gems.state")
	l.run(4, "recover").says("gemsctl approve")
	l.stateIs(client.Evicted, "host/end")
	l.run(4, "get host/end end").says("approve")
	l.run(0, "approve").says("cat raw/in raw/in", "cat host/mid host/mid")
	l.run(0, "approve host/mid")
	l.run(4, "get host/end end").says("approve")
	l.run(0, "approve host/end").says("Nothing waits")
	l.holds("host/end", bytes.Repeat(l.read("raw/in"), 4))
	l.run(0, "recover")
}

func TestPlanFollowsReadsWaitsRulesAndFree(t *testing.T) {
	const rule = "rules: [{name: hosted, match: [host/**], copies: 2, evict: true, host_programs: true, max_rebuild: %s}]\nprices: {storage: 1, compute: %g}\n"
	l := newLab(t, fmt.Sprintf(rule, "10s", 1.0), "a", "b")
	l.stock(1000, "raw/in")
	// Keeping one costs 0.0026 a month, and a rebuild 0.00028 for each second.
	for name, took := range map[string]string{"quick": "4s", "slow": "20s"} {
		l.shell(0, "--in raw/in --out host/"+name, "(echo "+name+"; seq 200000) >host/"+name)
		l.run(0, "recipe add --took "+took+" --in raw/in --out host/"+name+" -- sh -c", "(echo "+name+"; seq 200000) >host/"+name)
	}
	report := l.evicts("host/quick")
	l.expect(report.Changes[0].WaitSeconds == 4 && report.Kept[0].Reason == "its rebuild would take longer than max_rebuild", "the waits", report)

	for i := range 3 {
		l.run(0, fmt.Sprint("get host/quick read", i))
	}
	l.expect(len(l.evicts().Restore) == 1, "a file in demand to come back")
	l.stateIs(client.Healthy, "host/quick")

	l.configure(fmt.Sprintf(rule, "1h", 100.0), "a", "b")
	l.evicts()
	free := ask[client.PlanReport](l, 0, "plan --apply --free 1MB")
	l.expect(fmt.Sprint(free.Evict) == "[host/slow]", "the file that is seldom read to go", free)
	l.run(1, "plan --free 1TB")

	l.run(0, "mv host/slow raw/slow")
	l.run(3, "status").says("does not allow")
	l.run(0, "repair")
	l.heldBy("raw/slow", "a", "b")
}

func TestDaemonPlansOnSchedule(t *testing.T) {
	l := newLab(t, evicting+"plan: {schedule: '@every 1s'}\n", "a", "b")
	l.stock(1<<20, "raw/in")
	l.double("raw/in", "host/x")
	l.serve().logs(`"evicted":1`)
	l.stateIs(client.Evicted, "host/x")
}

func TestPressureEvictsBeforeItShedsIrreplaceableCopies(t *testing.T) {
	const rules = `prices: {compute: 100000}
rules:
  - {name: hosted, match: ["host/**"], copies: 2, evict: true, host_programs: true}
  - {name: raw, copies: 2, min_copies: 1}
`
	l := newLab(t, rules, "a", "b")
	l.stock(5<<20, "raw/big")
	l.stock(1000, "raw/seed")
	l.shell(0, "--in raw/seed --out host/x", "seq 700000 >host/x")
	l.evicts()
	l.configure(rules, "a, capacity: 10MB", "b, capacity: 10MB")
	l.run(0, "gc")
	l.stateIs(client.Evicted, "host/x")
	l.heldBy("raw/big", "a", "b")
}

// Whatever is evicted, removed, replaced or recovered, every live file keeps its bytes.
func TestRandomWorkflowsKeepTheirBytes(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			l, random := newLab(t, evicting+"gc: {trash: 1ms, versions: 1ms}\nprices: {storage: 50}\n", "a", "b"), rand.New(rand.NewPCG(seed, 5))
			want, paths := map[string][]byte{}, []string{}
			pick := func() string { return paths[random.IntN(len(paths))] }
			evicted := 0
			for turn := range 24 {
				path := fmt.Sprint("host/", turn)
				switch choice := random.IntN(10); {
				case len(paths) < 2 || choice == 0:
					if len(paths) >= 2 {
						path = pick()
					}
					want[path] = noise(fmt.Sprint(seed, turn), 20_000)
					l.write("next", want[path])
					l.run(0, "put --replace --checksum next "+path)
				case choice == 1:
					path = pick()
					l.run(0, "rm "+path)
					l.run(0, "gc")
					delete(want, path)
				case choice == 2:
					l.remove("gems.state")
					l.run(anyExit, "recover")
					l.run(0, "approve --all")
				case choice == 3 || turn == 12:
					evicted += len(ask[client.PlanReport](l, 0, "plan --apply").Evict)
				default:
					a, b := pick(), pick()
					want[path] = slices.Concat([]byte(path), want[a][:9000], want[b][len(want[b])-9000:])
					l.shell(0, "--in "+a+" "+b+" --out "+path, fmt.Sprintf("(printf %s; head -c 9000 %s; tail -c 9000 %s) >%s", path, a, b, path))
				}
				paths = slices.Sorted(maps.Keys(want))
			}
			evicted += len(ask[client.PlanReport](l, 0, "plan --apply").Evict)
			l.run(0, "gc")
			l.expect(evicted > 0, "some evictions")
			l.run(0, "get host all")
			for path, data := range want {
				l.expect(bytes.Equal(l.read("all"+strings.TrimPrefix(path, "host")), data), "the bytes of "+path)
			}
			l.sound()
		})
	}
}
