package e2e

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"testing"

	"github.com/gems-archive/gems/client"
)

// sitesLab has files under raw on home alone, and empty stores at paris and oslo.
func sitesLab(t *testing.T, settings string, size int, names ...string) *lab {
	l := newLab(t, oneCopy, "home, site: lab")
	l.fill(size, names...)
	l.run(0, "put raw raw")
	l.configure("site: lab\n"+settings+oneCopy, "home, site: lab", "paris", "oslo")
	l.run(0, "init")
	return l
}

const pricedLab = "sites: [{name: lab, egress: 100}]\n"

func about(got, want float64) bool { return math.Abs(got-want) <= 0.02*want }

func TestReplicatedCopiesAreKeptUntilReleased(t *testing.T) {
	l := sitesLab(t, "", 3<<20, "raw/a", "raw/b")
	report := ask[client.ReplicateReport](l, 0, "replicate raw --to paris oslo")
	l.expect(report.Files == 2 && report.CopiedBytes >= 12<<20 && report.Money == 0 && len(report.Routes) > 0, "both sites got both files", report)
	l.run(0, "replicate raw --to paris,oslo").says("Nothing had to be sent")
	l.run(0, "release raw --dry-run").says("Would release 2 files")
	l.run(0, "gc --yes")
	l.heldBy("raw/a", "oslo", "paris")

	l.remove(l.copyOf("raw/a", "oslo"))
	l.run(3, "audit")
	l.run(0, "repair")
	l.heldBy("raw/a", "oslo", "paris")

	l.run(2, "release raw --from olso").says(`"olso"`)
	l.run(0, "release raw --from oslo").says("Released 2 files")
	l.run(0, "gc --yes")
	l.heldBy("raw/a", "paris")
	l.returns("raw", "raw")
}

func TestSitesAreNamedInAnyForm(t *testing.T) {
	l := sitesLab(t, "", 1000, "raw/a")
	for _, line := range []string{"raw --to paris oslo", "raw --to paris,oslo", "raw --to oslo --to paris --to oslo", "--to paris oslo raw", "--to=paris,oslo raw"} {
		sites := ask[client.Estimate](l, 0, "estimate "+line).Sites
		l.expect(len(sites) == 2 && sites[0].Site == "oslo" && sites[1].Site == "paris", line, sites)
	}
	for _, line := range []string{
		"estimate raw", "estimate raw paris --to oslo", "estimate --to oslo", "estimate raw --to ,", "estimate raw --to rome", "release raw oslo",
		"replicate raw --to paris rome", "replicate raw --to paris --tradeoff 2", "replicate raw --to paris --budget -1",
		"replicate raw --to paris --budget NaN", "replicate raw --to paris --deadline 5", "replicate raw --to paris --deadline 2001-01-01",
	} {
		l.run(2, line)
	}
	l.run(1, "replicate nothing --to paris")
	l.configure("rules: [{name: private, copies: 1, stores: [home, oslo]}]\n", "home, site: lab", "paris", "oslo")
	l.run(2, "replicate raw --to oslo paris").says("private", "paris")
	l.run(0, "repair")
	l.heldBy("raw/a", "home")
}

func TestEstimateCountsWhatNeedNotBeSent(t *testing.T) {
	const size = 17 << 20
	l := sitesLab(t, pricedLab, size, "raw/a", "raw/b")
	l.run(0, "put raw/a raw/twin")
	l.run(0, "replicate raw/b --to paris")
	before := l.snapshot("paris")
	e := ask[client.Estimate](l, 0, "estimate raw --to paris")
	d := e.Deduplication
	l.expect(d.Pays && about(float64(d.HeldBytes), size) && about(float64(d.RepeatedBytes), size) && about(float64(e.SendBytes), size), "one file of three is sent", e)
	l.expect(!e.Compression.Pays && e.Compression.SampledBytes > 0 && e.Compression.Ratio < 1.01, "noise does not shrink", e.Compression)
	l.expect(len(e.Plans) == 1 && about(e.Plans[0].Money, 100*size/1e9) && e.Plans[0].Seconds > 0, "egress is paid on it", e.Plans)
	l.run(0, "estimate raw --to paris").says("cheapest and fastest", "Compression does not pay", "Deduplication pays")
	l.expect(fmt.Sprint(before) == fmt.Sprint(l.snapshot("paris")), "an estimate changes nothing")

	l.write("text", bytes.Repeat([]byte("2027-01-04,probe 7,21.5\n"), 100_000))
	l.run(0, "put text text")
	c := ask[client.Estimate](l, 0, "estimate text --to paris oslo").Compression
	l.expect(c.Ratio > 10 && !c.Pays, "text shrinks, but no node is there to unpack it", c)
}

func TestImpossibleTermsAreRefusedWithTheNearest(t *testing.T) {
	for _, daemon := range []bool{false, true} {
		t.Run(fmt.Sprint("daemon=", daemon), func(t *testing.T) {
			l := sitesLab(t, pricedLab, 20<<20, "raw/a", "raw/b")
			if daemon {
				l.serve()
			}
			l.run(2, "replicate raw --to paris --deadline 1ms").says("nearest possible is --deadline")
			refusal := l.run(2, "replicate raw --to paris --budget 4").says("nearest possible")
			l.run(0, "repair")
			l.heldBy("raw/a", "home")

			nearest := regexp.MustCompile(`--budget [\d.]+`).FindString(refusal.text())
			l.expect(nearest == "--budget 4.20", "40 MiB at 100 a GB", refusal)
			report := ask[client.ReplicateReport](l, 0, "replicate raw --to paris --deadline 1h "+nearest)
			l.expect(report.Money <= 4.2 && about(report.Money, report.Estimate.Money) && !report.Late, "the outcome is as estimated", report)
			l.heldBy("raw/b", "home", "paris")
		})
	}
}

func TestWhatABudgetDidNotCoverIsNotLeftToRepairs(t *testing.T) {
	l := sitesLab(t, pricedLab, 17<<20, "raw/a", "raw/b")
	spoilt := l.copyOf("raw/a", "home")
	intact := l.read(spoilt)
	l.rot(spoilt, 5)
	report := ask[client.ReplicateReport](l, 1, "replicate raw --to paris --budget 100")
	l.expect(report.LeftBytes > 0 && len(report.Left) == 1, "the damaged blob is left", report)
	l.write(spoilt, intact)
	l.run(anyExit, "audit --verify")
	l.run(0, "repair")
	l.heldBy("raw/a", "home")
	l.run(0, "release raw/b --dry-run").says("1 file")
}

func TestReplicateWaitsForASiteUnlessTermsWereSet(t *testing.T) {
	l := sitesLab(t, "", 1000, "raw/a")
	l.run(0, "repair pause")
	l.run(1, "replicate raw --to oslo --deadline 1h").says("paused")
	l.run(0, "repair resume")
	l.unplug("paris")
	l.run(1, "replicate raw --to paris --budget 1").says("nothing was asked for")
	l.run(0, "release raw --dry-run").says("0 files")
	l.run(1, "replicate raw --to paris").says("did not reach paris", "stay in the queue")
	l.replug("paris")
	l.run(0, "repair")
	l.heldBy("raw/a", "home", "paris")
}
