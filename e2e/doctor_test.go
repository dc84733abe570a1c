package e2e

import (
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/chirptest"
)

// checkup is doctor's report.
type checkup struct {
	lab *lab
	client.DoctorReport
}

func (l *lab) doctor(exit int) checkup {
	l.Helper()
	report := ask[client.DoctorReport](l, exit, "doctor")
	for _, f := range report.Findings {
		l.expect(f.Problem != "" && f.Fix != "", "a problem with its fix", f)
	}
	return checkup{l, report}
}

// has looks for a finding, written as "severity topic subject".
func (c checkup) has(finding, words string) checkup {
	c.lab.Helper()
	c.lab.expect(slices.ContainsFunc(c.Findings, func(f client.Diagnosis) bool {
		return strings.TrimSpace(string(f.Severity)+" "+string(f.Topic)+" "+f.Subject) == finding && strings.Contains(f.Problem+"; "+f.Fix, words)
	}), finding+": "+words, c.Findings)
	return c
}

func (c checkup) probed(want ...string) checkup {
	c.lab.Helper()
	var got []string
	for _, s := range c.Stores {
		if s.Probed {
			got = append(got, s.Name)
		}
	}
	c.lab.expect(slices.Equal(got, want), "probes on "+strings.Join(want, ", "), c.DoctorReport)
	return c
}

// leavesAlone checks that work adds and removes no file or folder.
func (l *lab) leavesAlone(work func(), roots ...string) {
	l.Helper()
	list := func() (names []string) {
		for _, root := range roots {
			l.walk(root, func(name string, _ fs.FileInfo) { names = append(names, name) })
		}
		return names
	}
	before := list()
	work()
	l.expect(slices.Equal(before, list()), "no trace", before, list())
}

func TestDoctorWorksBeforeInitAndLeavesNothing(t *testing.T) {
	l := emptyLab(t)
	server := chirptest.Require(t, chirptest.Options{})
	l.must(os.Symlink(filepath.Dir(server.Root), l.path("server")))
	l.must(os.Mkdir(l.path("a"), 0o755))
	l.configure("", "a", "absent", `c, url: "`+server.URL("/")+`"`, `d, url: "`+chirptest.Require(t, chirptest.Options{}).URL("/gems")+`"`)
	l.leavesAlone(func() {
		report := l.doctor(0).probed("a", "c").has("warning archive", "gemsctl init").
			has("warning rights absent", "does not exist yet").has("warning rights d", "does not exist yet").
			has("warning independence", "a, absent are on one file system").has("warning independence", "c, d are on one host").
			has("warning independence", "state folder")
		l.expect(report.Stores[2].WriteBytesPerSecond > 0 && report.Stores[2].FreeBytes > 0, "measurements", report.Stores)
		l.run(0, "doctor").says("STORE", "fix: ", "0 faults")
	}, "", "server/root")
}

func TestDoctorFindsABadConfiguration(t *testing.T) {
	l := emptyLab(t)
	l.doctor(2).has("fault configuration", "gems.yaml")
	l.configure("rulez: []", "a")
	l.doctor(2).has("fault configuration", "rulez")
	l.configure("rules: [{name: all, copies: 3}]", "a")
	l.doctor(2).has("fault configuration", `"all"`)
	l.configure("", "a", `s, url: "s3://lab/gems", endpoint: "http://127.0.0.1:1", access_key: key, secret_key: "${UNSET}"`)
	l.doctor(2).has("fault configuration s", "UNSET")
}

func TestDoctorWritesOnlyWhereTheMarkerIsRight(t *testing.T) {
	l := newLab(t, "", "a", "b", "c", "d")
	l.stock(kB, "f")
	l.doctor(0).probed("a", "b", "c", "d")
	l.unplug("a")
	l.rename("b", "x")
	l.rename("c", "b")
	l.rename("x", "c")
	check := func(daemon bool) {
		l.leavesAlone(func() {
			report := l.doctor(1).probed("d").has("fault identity a", "mount").has("fault identity b", "swapped")
			l.expect(report.Daemon == daemon, "to be told who checked", report.DoctorReport)
		}, "a", "b", "c")
	}
	check(false)
	daemon := l.serve()
	check(true)
	daemon.signal(syscall.SIGTERM).exits(0)
	l.remove("gems.state")
	l.doctor(1).has("fault identity d", "gemsctl recover")
}

func TestDoctorNamesMissingRights(t *testing.T) {
	l := emptyLab(t)
	readOnly := chirptest.Require(t, chirptest.Options{Flags: []string{"--read-only"}})
	l.must(os.Mkdir(l.path("a"), 0o555))
	l.must(os.Mkdir(l.path("closed"), 0o555))
	l.configure("", "a", "b, url: "+l.path("closed/b"), `c, url: "`+readOnly.URL("/")+`"`)
	l.dropRoot()
	l.doctor(1).probed().has("fault rights a", "let this user write").has("fault rights b", "cannot be made").has("fault rights c", "setacl")
}

func TestDoctorGivesUpOnASilentStore(t *testing.T) {
	l := emptyLab(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	l.must(err)
	defer func() { _ = silent.Close() }()
	l.must(os.Mkdir(l.path("a"), 0o755))
	l.configure("", `c, stall_timeout: 1s, url: "chirp://`+silent.Addr().String()+`/gems"`, "a")
	l.doctor(1).probed("a").has("fault reachability c", "stalled")
}

func TestDoctorSeesASkewedClockAndSparesAPricedStore(t *testing.T) {
	l, b := mixedLab(t, "", ", price: {egress: 0.09}")
	b.meddle(func(w http.ResponseWriter, r *http.Request) bool {
		if r.ContentLength > 10*kB {
			t.Errorf("%d bytes were sent to a priced store", r.ContentLength)
		}
		if r.Method != http.MethodHead || !strings.HasSuffix(r.URL.Path, "gems-probe") {
			return false
		}
		w.Header().Set("Last-Modified", time.Now().Add(-10*time.Minute).UTC().Format(http.TimeFormat))
		w.Header().Set("Content-Length", "1")
		return true
	})
	l.doctor(0).probed("s", "a").has("warning clock s", "NTP")
}

func TestDoctorWarnsOfAStoreInMemoryThatIsNearlyFull(t *testing.T) {
	l := emptyLab(t)
	l.mount("a", "2m")
	l.fill(1950*kB, "a/other")
	l.configure("", "a")
	l.doctor(0).has("warning durability a", "memory").has("warning space a", "room for only")
}

func TestDoctorChecksKeysPoolsAndRecipes(t *testing.T) {
	l := emptyLab(t)
	catalog := chirptest.RequireCatalog(t)
	chirptest.Require(t, chirptest.Options{Catalog: catalog, Owner: "bo"})
	l.configure(`pools: [{name: spare, catalog: "`+catalog.Address+`", owner: ada}]`+"\nrules: [{name: all, copies: 1, evict: true}]\n"+
		"recipes: {executor: slurm, scratch: "+l.path("scratch")+"}", "a, encrypt: {key_file: key}")
	l.doctor(1).has("warning keys", "does not exist").has("warning pool spare", "no server").has("fault recipes", "sbatch")
	l.makeKey("key")
	l.must(os.Chmod(l.path("key"), 0o644))
	catalog.Kill()
	l.doctor(1).has("fault keys", "chmod 600").has("fault pool spare", "catalog_server")
}

func TestDoctorTriesToConfineARecipeIfARuleEvicts(t *testing.T) {
	l := emptyLab(t)
	l.configure("rules: [{name: all, copies: 1, evict: true}]", "a")
	l.leavesAlone(func() {
		if p := l.run(anyExit, "doctor"); p.code() != 0 {
			t.Skipf("recipes cannot be confined here: %s", p)
		}
	}, "")
	l.env = []string{"TMPDIR=" + l.path("absent")}
	l.doctor(1).has("fault recipes", "no recipe can run here")
}

func TestDoctorOnlyWarnsOfAVolunteerThatHasGone(t *testing.T) {
	l := emptyLab(t)
	catalog := chirptest.RequireCatalog(t)
	server := chirptest.Require(t, chirptest.Options{Catalog: catalog, Owner: "ada"})
	l.configure(`pools: [{name: spare, catalog: "`+catalog.Address+`", owner: ada, encrypt: {key_file: key}}]`+"\nrules: [{name: all, copies: 2, stores: [a, spare]}]", "a")
	l.makeKey("key")
	l.must(os.Chmod(l.path("key"), 0o600))
	l.run(0, "init")
	l.stock(kB, "f")
	l.doctor(0).probed("a", "spare/"+server.Address)
	server.Kill()
	l.doctor(0).probed("a").has("warning reachability spare/"+server.Address, "chirp_server")
}

func TestDoctorNamesMaxFiles(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.configure("", "a, max_files: 20", "b")
	l.run(0, "doctor").says("max_files").omits("keep_free")
}
