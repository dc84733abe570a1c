package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/notify"
	"github.com/gems-archive/gems/metadb"
)

const hookToken = "hunter2"

// pager is the person on call. It hears a webhook, a command and a heartbeat.
type pager struct {
	*lab
	url    string
	posts  transcript
	beats  atomic.Int64
	broken atomic.Bool
	// heard is how many messages hears has accounted for.
	heard int
}

func newPager(l *lab) *pager {
	p := &pager{lab: l}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m notify.Message
		switch {
		case p.broken.Load() || r.URL.Path != "/"+hookToken:
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Method == http.MethodGet:
			p.beats.Add(1)
		case json.UnmarshalRead(r.Body, &m) == nil && m.Text != "":
			_, _ = fmt.Fprintf(&p.posts, "%s %s\n", m.Event, m.Cause)
		}
	}))
	l.Cleanup(server.Close)
	p.url, l.env = server.URL, append(l.env, "TOKEN="+hookToken)
	l.write("paged", nil)
	return p
}

func (p *pager) settings(after string) string {
	return fmt.Sprintf("notify:\n  after: %s\n  command: echo $GEMS_EVENT $GEMS_CAUSE >> paged\n  webhook: %[2]s/${TOKEN}\n  heartbeat: %[2]s/%s\n", after, p.url, hookToken)
}

// hears waits for the next messages, and checks that both channels got just those.
func (p *pager) hears(want ...string) {
	p.Helper()
	for _, all := range []func() string{p.posts.String, func() string { return string(p.read("paged")) }} {
		p.eventually(fmt.Sprint("the pager hears ", want), func() bool { return strings.Count(all(), "\n") >= p.heard+len(want) })
		got := strings.FieldsFunc(all(), func(r rune) bool { return r == '\n' })[p.heard:]
		p.expect(slices.Equal(got, want), fmt.Sprintf("the messages %q", want), got)
	}
	p.heard += len(want)
}

func pagedLab(t *testing.T, after, settings string, stores ...string) (*lab, *pager) {
	l := emptyLab(t)
	p := newPager(l)
	l.configure(p.settings(after)+settings, stores...)
	l.run(0, "init")
	return l, p
}

func (l *lab) editFacts(edit func(*metadb.Facts)) {
	l.editCatalog(func(tx *metadb.Tx) { tx.ChangeFacts(edit) })
}

func TestNotifyTestTriesEveryChannel(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.run(2, "notify --test").says("notify.webhook")
	p := newPager(l)
	l.configure(p.settings("1d"), "a", "b")
	l.run(0, "notify --test").omits(hookToken)
	p.hears("test test")
	l.expect(p.beats.Load() == 1, "a heartbeat")

	p.broken.Store(true)
	l.run(1, "notify --test").says("notify.command works", "notify.webhook failed", "503").omits(hookToken, p.url)
	l.stock(kB, "f")
	l.noTrace(hookToken, "a", "b", "gems.state")
	l.noTrace("GEMS_EVENT", "a", "b")
}

func TestCronUserIsToldOnceThenDailyThenOfTheEnd(t *testing.T) {
	l, p := pagedLab(t, "1d", "", "a, grace: 0", "b")
	l.stock(kB, "f")
	l.run(0, "audit")
	p.hears()
	l.unplug("a")
	l.run(3, "audit")
	p.hears("raised unreachable:a")
	l.run(3, "repair")
	p.hears()
	l.editFacts(func(f *metadb.Facts) {
		for key, alert := range f.Alerts {
			alert.Sent = alert.Sent.Add(-24 * time.Hour)
			f.Alerts[key] = alert
		}
	})
	l.run(3, "repair")
	l.run(3, "repair")
	p.hears("reminder unreachable:a")

	// The command has been told, so only the webhook is tried again.
	l.replug("a")
	p.broken.Store(true)
	l.run(0, "audit").says("notify.webhook failed").omits(hookToken)
	p.broken.Store(false)
	l.run(0, "audit").omits("notify")
	p.hears("cleared unreachable:a")
}

func TestStoreInGraceOrPausedCallsNobody(t *testing.T) {
	l, p := pagedLab(t, "1d", "", "a", "b, grace: 0", "c")
	l.stock(kB, "f")
	l.run(0, "store pause b")
	l.unplug("a")
	l.unplug("b")
	l.run(3, "audit")
	p.hears()
}

func TestOldParkedAndLostCallAPerson(t *testing.T) {
	l, p := pagedLab(t, "1ms", "", "a", "b")
	l.stock(kB, "f")
	first, second := l.copyOf("f", "a"), l.copyOf("f", "b")
	l.remove(first)
	l.run(3, "audit")
	l.run(3, "audit")
	p.hears("raised old:missing")
	l.editCatalog(func(tx *metadb.Tx) {
		for id := range tx.BlobsUnder("f") {
			tx.SetFailure(metadb.Failure{Blob: id, Attempts: 100, NextTry: time.Now().Add(time.Hour), History: []client.Attempt{{Error: "no luck"}}})
		}
	})
	l.run(3, "audit")
	p.hears("raised parked", "cleared old:missing")
	l.run(0, "problems retry f").says("1 failed repair")
	l.run(0, "repair")
	p.hears("cleared parked")
	l.remove(first, second)
	l.run(4, "audit")
	p.hears("raised lost")
}

func TestFullStoreAndOverdueAuditsCallAPerson(t *testing.T) {
	l, p := pagedLab(t, "1d", "", "a", "b")
	l.stock(100*kB, "f")
	l.editCatalog(func(tx *metadb.Tx) {
		tx.ChangeStore(tx.Stores()[0].ID, func(s *metadb.Store) { s.History.Since = time.Now().Add(-48 * time.Hour) })
	})
	l.run(0, "repair")
	p.hears("raised unlisted:a")
	l.configure(p.settings("1d")+"audit: {verify_within: 1ms}", "a", "b, capacity: 100kB")
	l.run(0, "audit")
	p.hears("raised full:b", "raised unverified:a", "raised unverified:b", "cleared unlisted:a")
	// An outage does not cure them.
	l.unplug("b")
	l.run(3, "audit")
	p.hears()
}

func TestAnyPutSatisfiesExpectPutEvery(t *testing.T) {
	l, p := pagedLab(t, "1d", "rules: [{name: raw, match: raw/, copies: 2, expect_put_every: 1h}]", "a", "b")
	l.fill(kB, "src/f")
	l.run(0, "put src raw")
	l.editFacts(func(f *metadb.Facts) { f.LastPut["raw"] = f.LastPut["raw"].Add(-2 * time.Hour) })
	l.run(0, "put src other")
	l.run(0, "put --dry-run src raw")
	l.run(0, "audit")
	p.hears("raised no-put:raw")
	l.run(0, "put src raw")
	l.run(0, "audit")
	p.hears("cleared no-put:raw")
}

func TestRefusedAuditStillTellsOfACatalogThatIsBehind(t *testing.T) {
	l, p := pagedLab(t, "1d", "", "a", "b")
	l.copyFolder("gems.state", "backup")
	l.stock(kB, "f")
	l.remove("gems.state")
	l.rename("backup", "gems.state")
	l.run(1, "audit").says("gemsctl recover")
	p.hears("raised behind")
}

func TestDaemonBeatsAndRemembersWhomItTold(t *testing.T) {
	l, p := pagedLab(t, "1d", twoCopies, "a, grace: 0", "b", "c")
	l.stock(kB, "f")
	daemon := l.serve()
	l.eventually("a heartbeat comes", func() bool { return p.beats.Load() > 0 })
	l.unplug("a")
	p.hears("raised unreachable:a")
	l.eventually("both are on record", func() bool { return strings.Count(daemon.text(), `"notified"`) == 2 })
	daemon.signal(syscall.SIGTERM).exits(0).omits(hookToken)

	l.editFacts(func(f *metadb.Facts) { f.GCNote = "too many" })
	l.serve()
	p.hears("raised gc-capped")
	l.replug("a")
	p.hears("cleared unreachable:a")
	// Only the daemon has the token.
	l.env = nil
	l.run(0, "notify --test")
	p.hears("test test")
}

func TestWindowsFollowTheLocalClock(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.env = append(l.env, "TZ=Etc/GMT-9")
	closed := func(from, to time.Duration) {
		now := time.Now().In(time.FixedZone("", 9*3600))
		l.configure(fmt.Sprintf("repair: {windows: [{from: %q, to: %q, bandwidth: off}]}", now.Add(from).Format("15:04"), now.Add(to).Format("15:04")), "a", "b")
		l.remove(l.copyOf("f", "a"))
		l.run(3, "audit")
	}
	closed(-time.Hour, 2*time.Hour)
	l.run(3, "repair").says("repair.windows")
	wait := l.status().SafeInSeconds
	l.expect(wait != nil && *wait > 3600, "safety only after the window", l.status())
	l.run(0, "repair --now")
	closed(2*time.Hour, -time.Hour)
	l.run(0, "repair")
}
