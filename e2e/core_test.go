package e2e

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
)

// bothWays runs a test without the daemon and with it.
func bothWays(t *testing.T, settings string, stores []string, test func(l *lab, daemon bool)) {
	t.Parallel()
	for name, daemon := range map[string]bool{"alone": false, "daemon": true} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, settings, stores...)
			if daemon {
				l.serve()
			}
			test(l, daemon)
		})
	}
}

func TestEveryCommandWorksTheSameWithOrWithoutTheDaemon(t *testing.T) {
	bothWays(t, twoCopies+noTrash, []string{"a", "b", "c"}, func(l *lab, daemon bool) {
		l.fill(10*kB, "src/one", "src/sub/two")
		l.fill(segmented, "src/large")
		put := ask[client.UploadReport](l, 0, "put src raw")
		l.expect(put.Files == 3 && put.Bytes == 20*kB+segmented && put.WrittenBytes >= 2*put.Bytes, "two copies of three files", put)
		l.lists("ls raw", "raw/large", "raw/one", "raw/sub")
		l.lists("ls -r", "raw/large", "raw/one", "raw/sub/two")
		l.expect(l.status().Daemon == daemon, "status to say whether gemsd runs")
		l.run(0, "status").says("Your data is safe")

		holders := l.holders("raw/large")
		l.rotIn("raw/one", l.holders("raw/one")[0])
		l.remove(l.copyOf("raw/large", holders[1]))
		// The daemon may have mended both before the audit reports.
		l.expect(l.run(anyExit, "audit --verify").code() == 3 || daemon, "the audit to exit 3")
		l.run(0, "repair")
		l.sound()
		l.run(0, "problems").says("No problems")
		l.run(0, "log raw/large").says("added", "lost", "repaired")

		l.run(0, "mv raw kept")
		l.run(0, "store pause a")
		l.run(0, "store resume a")
		l.run(0, "store drain "+holders[0]).says("can be unplugged")
		l.run(0, "rebalance")
		l.run(0, "check src kept").says("can be deleted")
		l.returns("kept", "src")
		l.run(1, "get nothing here").says("nothing")
		l.run(2, "rm kept").says("-r")
		l.run(0, "rm -r kept")
		l.run(0, "gc")
		l.expect(l.bytesIn("a/blobs", "b/blobs", "c/blobs") == 0, "no blobs left")
		l.run(0, "recover")
		l.run(0, "df")
	})
}

func TestJSONHasTheFixedFields(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(kB, "f")
	has := func(document any, fields string) {
		t.Helper()
		if list, ok := document.([]any); ok {
			l.expect(len(list) > 0, "a row with "+fields)
			document = list[0]
		}
		for field := range strings.FieldsSeq(fields) {
			l.expect(document.(map[string]any)[field] != nil, "the field "+field, document)
		}
	}
	has(ask[any](l, 0, "put f f --first-copy"), "files bytes written_bytes")
	has(ask[any](l, 0, "get f back"), "files bytes")
	has(ask[any](l, 0, "ls"), "path size sha256 copies state")
	status := ask[map[string]any](l, 3, "status")
	has(status, "files bytes degraded_files unavailable_files problems stores")
	has(status["stores"], "name state used_bytes")
	has(ask[any](l, 0, "problems"), "kind priority files bytes reason")
	has(ask[any](l, 3, "audit"), "missing corrupt unknown")
	has(ask[any](l, 0, "repair"), "copied_bytes")
	has(ask[any](l, 0, "gc"), "freed_bytes")
	has(ask[any](l, 1, "ls nothing"), "error")
	has(ask[any](l, 2, "put --no-such-flag"), "error")
	f := ask[[]client.File](l, 0, "ls f")[0]
	l.expect(f.SHA256 == sha256.Sum256(l.read("f")) && f.Size == kB && f.Copies == 2 && f.State == client.Healthy, "the file's details", f)
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	l := emptyLab(t)
	for command := range strings.SplitSeq("demo,init,service install,put,get,ls,where,check,mv,rm,undelete,status,problems,audit,repair,log,"+
		"store init,store drain,store pause,store resume,store forget,rebalance,df,gc,recover,takeover", ",") {
		_, examples, _ := strings.Cut(l.run(0, command+" --help").stdout.String(), "Examples:")
		l.expect(strings.Contains(examples, "gemsctl "+command), "an example of "+command, examples)
	}
}

func TestDemoHealsARealFolderAndLeavesNothingBehind(t *testing.T) {
	l := emptyLab(t)
	l.fill(50*kB, numbered("papers/p", 5)...)
	before := l.files(".")
	l.run(0, "demo papers").says("Nothing was lost")
	l.expect(slices.Equal(before, l.files(".")), "no new files", l.files("."))
}

func TestInitWithURLsIsAllTheSetUpThereIs(t *testing.T) {
	l := emptyLab(t)
	l.run(2, "status").says("gemsctl init")
	l.run(0, "init disk1 disk2")
	l.stock(kB, "f")
	l.expect(len(l.holders("f")) == 2, "two copies by default on two stores")
	l.run(0, "init").says("already marked")
	l.run(2, "init disk3 disk4")
	l.returns("f", "f")

	l.config = "other.yaml"
	l.run(0, "init disk3 disk4 disk5")
	l.lists("ls")
	l.stock(kB, "g")
	l.expect(len(l.holders("g")) == 3, "three copies by default on three stores")
}

func TestBadConfigurationExitsTwoWithTheKeyAndItsPlace(t *testing.T) {
	l := emptyLab(t)
	for settings, phrases := range map[string][]string{
		"repair: {grase: 1m}":                             {"gems.yaml:5", "grase", "grace"},
		"gc: {trash: 14}":                                 {"gems.yaml:5", "trash", "unit"},
		"audit: {list: often}":                            {"gems.yaml:5", "list"},
		"rules: [{name: r, copies: 3}]":                   {"gems.yaml:5", "3 copies"},
		"rules: [{name: r, copies: 2, sites: 2}]":         {"gems.yaml:5", "site"},
		"rules: [{name: r, copies: 1, stores: [absent]}]": {"gems.yaml:5", "absent"},
	} {
		l.configure(settings, "a, site: lab", "b, site: lab")
		l.run(2, "init").says(phrases...)
		l.expect(!l.exists("a"), "no store to be made")
	}
	l.configure("repair: {grase: 1m}", "a", "b")
	l.start("gemsd", "").exits(2).says("gems.yaml:5", "grase")
}

func TestRulesSetCopiesSitesAndAllowedStores(t *testing.T) {
	l := newLab(t, `rules:
  - {name: patients, match: ["clinic/**"], copies: 2, stores: [a, b]}
  - {name: raw, match: ["raw/**"], copies: 2, sites: 2}
  - {name: rest, copies: 1}`, "a, site: lab", "b, site: lab", "c, site: away")
	l.write("src/clinic/patient-name", []byte("a diagnosis"))
	l.fill(kB, "src/raw/r", "src/other", "extra")
	l.run(0, "put src /")
	l.heldBy("clinic/patient-name", "a", "b")
	raw := l.holders("raw/r")
	l.expect(len(raw) == 2 && raw[1] == "c" && len(l.holders("other")) == 1, "raw on both sites, and one copy of the rest", raw)
	l.noTrace("patient-name", "c")
	l.noTrace("a diagnosis", "c")

	l.run(2, "put extra clinic/extra --copies 3").says("never be met")
	l.run(0, "put extra extra --copies 3")
	l.run(0, "gc --yes")
	l.heldBy("extra", "a", "b", "c")
}

func TestProblemsComeWorstFirstAndRepairTakesThemInThatOrder(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.stock(100*kB, "worn", "last-copy")
	l.remove(l.copyOf("worn", "a"), l.copyOf("last-copy", "a"), l.copyOf("last-copy", "b"))
	l.finds(3, "audit", client.Findings{Missing: 3})
	problems := ask[[]client.Problem](l, 0, "problems")
	l.expect(len(problems) == 2 && problems[0].Priority > problems[1].Priority && fmt.Sprint(problems[0].Paths) == "[last-copy]", "the last copy first", problems)
	l.run(3, "status").says("AT RISK", "gemsctl repair")

	copied := ask[client.RepairReport](l, 3, "repair --limit 1B").CopiedBytes
	l.expect(copied > 100*kB && copied < 200*kB && len(l.holders("last-copy")) == 2, "one copy, of the file most at risk", copied)
	l.run(0, "repair")
	l.sound()
}

func TestRepairWithAuditFindsWhatNoAuditHasSeen(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.stock(100*kB, "f")
	l.remove(l.copyOf("f", "a"))
	l.expect(ask[client.RepairReport](l, 0, "repair").Copies == 0, "no copy before the loss is known")
	l.expect(ask[client.RepairReport](l, 0, "repair --audit").Copies == 1, "one copy")
	l.heldBy("f", "a", "b", "c")
	l.sound()
}

func TestLogSaysWhoDidWhatAndWhy(t *testing.T) {
	l := newLab(t, noTrash, "a", "b")
	l.stock(kB, "f", "bystander")
	l.rotIn("f", "a")
	l.run(3, "audit --verify")
	l.run(0, "repair")
	l.run(0, "rm f")
	var actions []string
	for _, e := range ask[[]client.Event](l, 0, "log f") {
		l.expect(e.Actor != "" && e.Reason != "" && !e.Time.IsZero(), "who, why and when", e)
		actions = append(actions, e.Action)
	}
	l.expect(slices.Equal(actions, []string{"added", "lost", "repaired", "removed"}), "the file's history", actions)
	l.run(0, "gc")
	l.run(0, "log f").says("added", "deleted").omits("bystander")
	l.expect(len(ask[[]client.Event](l, 0, "log --limit 2")) == 2, "the limit to hold")
}

func TestServiceInstallFitsTheUnitToTheConfiguration(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.run(0, "service install --root root")
	units := l.grep("ExecStart=", "root")
	l.expect(len(units) == 1, "one unit", l.files("root"))
	for _, phrase := range []string{l.path("gems.yaml"), l.path("a"), l.path("gems.state"), "User=", "Type=notify", "WatchdogSec=", "ProtectSystem="} {
		l.expect(len(l.grep(phrase, units[0])) == 1, phrase+" in the unit", string(l.read(units[0])))
	}
}
