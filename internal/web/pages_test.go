package web_test

import (
	"context"
	"fmt"
	"html"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/engine"
)

func TestPagesShowOnlyWhatTheTokenMaySee(t *testing.T) {
	l := newLab(t, settings, nil)
	l.put("lab/ann", map[string]string{"mine": "1"}, "T=300")
	l.put("lab/secret", map[string]string{"theirs": "2"}, "T=300")
	for _, name := range []client.Path{"lab/ann/live", "lab/secret/live"} {
		_, err := l.archive.ChangeStream(t.Context(), client.StreamRequest{Name: name, Action: client.StreamSet})
		must(t, err)
	}
	ann, reader := l.signIn(l.token("ann", client.RightsWrite, "lab/ann")), l.signIn(l.token("all", client.RightsRead))
	l.unplug("nas")
	reader.await("/problems", "lab/secret/")
	for path, want := range map[string]string{
		"/": "Some data is at risk", "/stores": "unreachable", "/problems": "lab/ann/mine", "/files?path=lab": "ann", "/files?match=T%3D%3D300": "lab/ann/mine",
		"/file?path=lab/ann/mine": "cluster", "/results": "No recipe", "/streams": "lab/ann/live",
	} {
		if body := ann.await(path, want); strings.Contains(body, "secret") || strings.Contains(body, l.dir) {
			t.Errorf("%s shows too much: %s", path, body)
		}
	}
	for _, path := range []string{"/history", "/links", at("/files", "lab/secret"), at("/file", "lab/secret/theirs"), at("/download", "lab/secret/theirs"), at("/lineage.svg", "lab/secret/theirs")} {
		ann.expect(403, "GET "+path, nil)
	}
	// What was worked out for an admin is not kept for others.
	l.signIn(l.token("boss", client.RightsAdmin)).await("/savings", "Storing everything")
	l.eventually("the refusal of a plan", func() (bool, string) {
		r := reader.ask("GET /savings", nil)
		return r.status == 403, r.body
	})
}

func TestFoldersAndSearchesComeInPages(t *testing.T) {
	l := newLab(t, settings, nil)
	files := map[string]string{}
	for i := range 230 {
		files[fmt.Sprintf("f%03d\xff", i)] = "x"
	}
	l.put("caf\xe9 #1", files, "T=300")
	l.put("other", map[string]string{"f999": "x"}, "T=300")
	v := l.signIn(l.token("ann", client.RightsRead))
	next, file := regexp.MustCompile(`rel="next" href="([^"]+)"`), regexp.MustCompile(`href="/file\?path=[^"]+f(\d{3})`)
	within := regexp.MustCompile(`name="within" value="([^"]+)"`).FindStringSubmatch(v.await(at("/files", "caf\xe9 #1"), "within"))[1]
	for _, path := range []string{at("/files", "caf\xe9 #1"), "/files?" + url.Values{"within": {html.UnescapeString(within)}, "match": {"T > 1"}}.Encode()} {
		seen, pages := 0, 0
		for ; path != ""; pages++ {
			body := v.expect(200, "GET "+path, nil).body
			for _, found := range file.FindAllStringSubmatch(body, -1) {
				if found[1] != fmt.Sprintf("%03d", seen) {
					t.Fatalf("file %s is in place %d", found[1], seen)
				}
				seen++
			}
			if path = ""; next.MatchString(body) {
				path = html.UnescapeString(next.FindStringSubmatch(body)[1])
			}
		}
		if seen != len(files) || pages != 3 {
			t.Errorf("saw %d files on %d pages", seen, pages)
		}
	}
	v.await("/files?match=T+%3E", `role="alert"`)
	v.expect(400, "GET /files?cursor=nonsense", nil)
	v.expect(400, "GET /files?path=a/../b", nil)
	v.expect(400, "GET /history?period=ever", nil)
	v.expect(404, "GET /file?path=absent", nil)
	if r := v.expect(404, "GET /download?path=absent", nil); r.header.Get("Content-Disposition") != "" {
		t.Error("an error is saved as if it were the file")
	}
}

func TestHistoryRecordsAnOutageAndItsRepair(t *testing.T) {
	l := newLab(t, settings, nil)
	l.put("raw", map[string]string{"a": strings.Repeat("a", 5000), "b": "b"})
	sampled := func(what string, holds func(client.Sample) bool) {
		l.eventually(what, func() (bool, string) {
			h, err := l.archive.History(t.Context(), client.HistoryRequest{Period: client.LastYear})
			must(t, err)
			return len(h.Samples) > 0 && holds(h.Samples[len(h.Samples)-1]), fmt.Sprint(h)
		})
	}
	plug := l.unplug("nas")
	sampled("two files at risk", func(s client.Sample) bool { return s.AtRiskFiles == 2 && s.DegradedFiles == 2 })
	v := l.signIn(l.token("ann", client.RightsRead))
	v.await("/history?period=hour", "peak 2 files")
	// A new archive's charts are by the minute.
	v.await("/", " minutes ago</span>")
	v.await("/problems", "0 of 2 files made safe")
	must(t, os.RemoveAll(filepath.Join(l.dir, "nas.away", "blobs")))
	plug()
	_, err := l.archive.Audit(t.Context(), client.AuditRequest{}, client.NoProgress)
	must(t, err)
	sampled("the repair", func(s client.Sample) bool { return s.RepairedBytes > 5000 })
}

// repaired has copied much in the last minute, and now copies at a rate that the test sets.
type repaired struct {
	*engine.Engine
	rate atomic.Int64
}

func (r *repaired) History(ctx context.Context, req client.HistoryRequest) (client.History, error) {
	h, err := r.Engine.History(ctx, req)
	h.Samples, h.RepairBytesPerSecond = []client.Sample{{Start: h.To, AtRiskFiles: 5, RepairedBytes: 1e9}}, r.rate.Load()
	return h, err
}

func TestProblemsShowARateOnlyWhileRepairsCopy(t *testing.T) {
	r := &repaired{}
	l := newLab(t, settings, func(e *engine.Engine) access.Archive { r.Engine = e; return r })
	l.put("raw", map[string]string{"a": "a"})
	l.unplug("nas")
	v := l.signIn(l.token("ann", client.RightsRead))
	if body := v.await("/problems", "4 of 5 files made safe"); strings.Contains(body, "copying at") {
		t.Errorf("nothing is being copied, but: %s", body)
	}
	r.rate.Store(2e6)
	v.await("/problems", "copying at 2.0 MB/s")
}

// costly counts the calls that walk files, and holds them until it is let go.
type costly struct {
	*engine.Engine
	plans, counts atomic.Int32
	proceed       chan struct{}
}

func (c *costly) hold(ctx context.Context, calls *atomic.Int32) {
	calls.Add(1)
	select {
	case <-c.proceed:
	case <-ctx.Done():
	}
}

func (c *costly) Plan(ctx context.Context, req client.PlanRequest, progress client.ProgressFunc) (client.PlanReport, error) {
	c.hold(ctx, &c.plans)
	return c.Engine.Plan(ctx, req, progress)
}

func (c *costly) HealthUnder(ctx context.Context, paths []client.Path, all bool) (client.Health, []client.Problem, error) {
	c.hold(ctx, &c.counts)
	return c.Engine.HealthUnder(ctx, paths, all)
}

func TestCostlyAnswersAreWorkedOutOnceAndAside(t *testing.T) {
	c := &costly{proceed: make(chan struct{})}
	l := newLab(t, settings, func(e *engine.Engine) access.Archive { c.Engine = e; return c })
	l.put("raw", map[string]string{"a": "a"})
	boss, ann := l.signIn(l.token("boss", client.RightsAdmin)), l.signIn(l.token("ann", client.RightsRead, "raw"))
	for range 2 {
		boss.await("/savings", "Working it out")
		ann.await("/", "Working it out")
	}
	l.eventually("one call of each", func() (bool, string) { return c.plans.Load() == 1 && c.counts.Load() == 1, "" })
	close(c.proceed)
	ann.await("/", "Your data is safe")
	for range 3 {
		boss.await("/savings", "Storing everything")
	}
	if n := c.plans.Load(); n != 1 {
		t.Fatalf("planned %d times", n)
	}
	boss.expect(303, "POST /savings", nil)
	boss.await("/savings", "Storing everything")
	l.eventually("a second plan", func() (bool, string) { return c.plans.Load() == 2, "" })
}
