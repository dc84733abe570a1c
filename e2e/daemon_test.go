package e2e

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/miniotest"
	"github.com/gems-archive/gems/metadb"
)

const auditAlways = "audit: {list: '@every 1s', verify: '@every 1s', verify_within: 1s}\n"

// editCatalog stands in for time passing, which the programs cannot be told of.
func (l *lab) editCatalog(edit func(*metadb.Tx)) {
	db, err := metadb.Open(l.Context(), l.path("gems.state/catalog.db"), metadb.Options{Now: time.Now})
	l.must(err)
	l.must(db.Update(l.Context(), edit))
	l.must(db.Close())
}

func TestDaemonHealsUnaidedAfterAServerDiesAndADiskRots(t *testing.T) {
	l := emptyLab(t)
	doomed, lasting := l.bucketOn(miniotest.Require(t)), l.bucket()
	settings := auditAlways + "repair: {grace: 1s}"
	l.configure(settings, "a", doomed.as("s1"), lasting.as("s2"))
	l.run(0, "init")
	l.fill(20*kB, numbered("src/small/f", 40)...)
	l.fill(unpacked, "src/large")
	l.run(0, "put src p")
	l.configure(settings, "a", doomed.as("s1"), lasting.as("s2"), "b")
	l.run(0, "init")
	blobs := l.files("a/blobs")
	pack, good := l.copyOf("p/small/f0", "a"), l.read(l.copyOf("p/small/f0", "a"))

	daemon := l.serve()
	doomed.server.Kill()
	l.rot(pack, 5000)
	l.eventually("it has healed", func() bool {
		return len(l.files("b/blobs")) == len(blobs) && string(l.read(pack)) == string(good) && l.healthy()
	})
	l.storeIs("s1", client.StoreUnreachable)
	l.heldBy("p/large", "a", "b", "s2")
	l.returns("p", "src")
	l.expect(strings.Count(daemon.text(), "store is unreachable") == 1, "the outage to be logged once", daemon)
}

func TestDaemonCatchesUpOnAMissedSchedule(t *testing.T) {
	l := newLab(t, "audit: {verify: '0 2 * * *', verify_within: 1s}", "a", "b")
	l.stock(kB, "f")
	l.rotIn("f", "a")
	l.editCatalog(func(tx *metadb.Tx) {
		tx.ChangeFacts(func(f *metadb.Facts) { f.Runs = map[string]time.Time{"verify": time.Now().Add(-48 * time.Hour)} })
	})
	l.serve().logs("repaired")
	l.sound()
}

func TestSIGHUPTakesAGoodFileAndKeepsTheOldOneOnABadFile(t *testing.T) {
	l := newLab(t, oneCopy, "a", "b")
	l.stock(kB, "f")
	daemon := l.serve()
	l.configure("rules: [{name: all, copise: 2}]", "a", "b")
	daemon.signal(syscall.SIGHUP).logs("keeping the old").says("copise")
	l.configure("rules: [{name: all, copies: 5}]", "a", "b")
	daemon.signal(syscall.SIGHUP).logs("5 copies")
	l.stock(kB, "g")
	l.expect(len(l.holders("g")) == 1, "the old rule")

	l.configure(twoCopies, "a", "b")
	daemon.signal(syscall.SIGHUP).logs("reloaded")
	l.eventually("the new rule is met", func() bool { return len(l.holders("f")) == 2 })
	l.configure("", "a", "b", "c")
	l.run(0, "init")
	l.eventually("a new store is filled without a restart", func() bool { return len(l.holders("f")) == 3 })
}

func TestDaemonTellsSystemdLogsJSONRunsAloneAndStopsCleanly(t *testing.T) {
	l := newLab(t, "", "a", "b")
	systemd, err := net.ListenPacket("unixgram", l.path("notify"))
	l.must(err)
	defer func() { l.must(systemd.Close()) }()
	l.must(systemd.SetDeadline(time.Now().Add(patience)))
	hear := func(want string) {
		for message := make([]byte, 256); !strings.HasPrefix(string(message), want); {
			_, _, err := systemd.ReadFrom(message)
			l.must(err)
		}
	}
	l.env = []string{"NOTIFY_SOCKET=" + l.path("notify"), "WATCHDOG_USEC=2000000"}
	daemon := l.serve()
	hear("READY=1")
	hear("WATCHDOG=1")
	l.start("gemsd", "").exits(1).says("already running")
	daemon.signal(syscall.SIGTERM)
	hear("STOPPING=1")
	daemon.exits(0).omits(`"error"`)
	for line := range strings.Lines(daemon.text()) {
		l.expect(jsontext.Value(line).IsValid(), "a line of JSON", line)
	}
	l.expect(!l.exists("gems.state/gemsd.sock"), "the socket to be gone")
	l.stock(kB, "f")
}

func TestDaemonHonoursEachStoresGrace(t *testing.T) {
	l := newLab(t, `repair: {grace: 1s}
rules:
  - {name: p, match: [on-patient], copies: 2, stores: [patient, a, b]}
  - {name: h, match: [on-hasty], copies: 2, stores: [hasty, a, b]}`, "patient, grace: 1h", "hasty", "a", "b")
	l.run(0, "store pause b")
	l.stock(kB, "on-patient", "on-hasty")
	l.run(0, "store resume b")
	l.serve()
	l.unplug("patient")
	l.unplug("hasty")
	l.eventually("the short grace has ended", func() bool { return strings.Join(l.holders("on-hasty"), "") == "ab" })
	l.heldBy("on-patient", "a")
	l.run(0, "problems").says("grace")
	l.replug("patient")
	l.eventually("the store's return is noticed", l.healthy)
}

func TestBandwidthCapHoldsRepairsBackAndAStopInterruptsThem(t *testing.T) {
	l := newLab(t, "repair: {bandwidth: 1kB}", "a", "b")
	l.fill(1000*kB, "f")
	daemon := l.serve()
	l.run(0, "put f f --first-copy")
	l.eventually("a copy is under way", func() bool { return len(l.files("a/tmp", "b/tmp")) > 0 })
	l.returns("f", "f")
	l.run(3, "status").says("repairing")
	daemon.signal(syscall.SIGTERM).exits(0)
	l.expect(len(l.files("a/tmp", "b/tmp")) == 0, "no partial blob")

	l.configure("repair: {bandwidth: 1MB}", "a", "b")
	began := time.Now()
	l.run(0, "repair")
	l.expect(time.Since(began) > 900*time.Millisecond, "1 MB to take a second at 1 MB a second", time.Since(began))
}

func TestDaemonCollectsOnScheduleAndMovesOutUnaided(t *testing.T) {
	const settings = twoCopies + "gc: {trash: 1ms, schedule: '@every 1s'}"
	l := newLab(t, settings, "a", "b")
	l.stock(300*kB, "gone", "kept")
	l.configure(settings, "a, capacity: 100kB", "b", "c")
	l.run(0, "init")
	l.run(0, "rm gone")
	l.serve()
	l.eventually("only the kept file is left, off the small store", func() bool {
		return len(l.files("a/blobs")) == 0 && len(l.files("b/blobs", "c/blobs")) == 2
	})
	l.sound()
}

func TestOnlyTheServicesUserAndGroupCanUseTheSocketAndNeedNoSecrets(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run programs as other users")
	}
	service, _ := mixedLab(t, "", "")
	service.dropRoot()
	as := func(uid uint32, groups ...uint32) *lab {
		other := *service
		other.env, other.user = nil, &syscall.Credential{Uid: uid, Gid: uid, Groups: groups}
		return &other
	}
	service.must(os.Mkdir(service.path("home"), 0o755))
	service.must(os.Chown(service.path("home"), serviceID+1, serviceID+1))
	member, outsider, root := as(serviceID+1, serviceID), as(serviceID+2), as(0)
	for _, other := range []*lab{member, outsider, root} {
		other.run(1, "status").says("state")
	}

	service.serve()
	member.run(0, "get f home/f")
	member.run(0, "put home/f members")
	member.heldBy("members", "a", "s")
	member.run(0, "log members").says("61002")
	outsider.run(1, "ls").says("group").omits("members")
	outsider.run(1, "rm f")

	// The daemon could read this, but it opens nothing on a client's behalf.
	service.fill(kB, "private")
	service.must(os.Chown(service.path("private"), serviceID, 0))
	service.must(os.Chmod(service.path("private"), 0o600))
	member.run(1, "put private stolen").says("permission denied")
	service.lists("ls", "f", "members")
}
