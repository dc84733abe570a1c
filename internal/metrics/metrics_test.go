package metrics

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/tooltest"
)

const (
	alertsFile    = "../../configs/monitoring/gems-alerts.yml"
	dashboardFile = "../../configs/monitoring/gems-grafana.json"
	manualFile    = "../../docs/monitoring.md"
)

type fakeArchive struct{ figuresErr, aliveErr error }

func (f fakeArchive) Alive(context.Context) error { return f.aliveErr }

func (f fakeArchive) Figures(context.Context) (engine.Figures, error) {
	at := time.Unix(1000, 0)
	return engine.Figures{CatalogLogBytes: 4096, RepairedBytes: 77, Status: client.Status{
		Health: client.Health{Files: 9, DegradedFiles: 2, UnavailableFiles: 1}, SafeInSeconds: new(30.0),
		Streams: client.StreamTotals{Streams: 1, Unsealed: client.Unsealed{UnsealedBytes: 512, UnsealedSince: at}},
		Stores: []client.StoreStatus{
			{Name: "nas", Site: `the "lab"`, State: client.StoreFull, UsedBytes: 50, OldestVerified: at, LastListed: at},
			{Name: "cloud", Site: "far", URL: "s3://hidden", State: client.StoreOK, RoomBytes: -1},
		},
	}}, f.figuresErr
}

func ask(handler http.HandlerFunc) (int, string) {
	reply := httptest.NewRecorder()
	handler(reply, httptest.NewRequest(http.MethodGet, "/", nil))
	return reply.Code, reply.Body.String()
}

func scrape(t *testing.T, archive Archive) string {
	t.Helper()
	status, text := ask(newMonitor(archive, zerolog.Nop()).scrape)
	if status != http.StatusOK {
		t.Fatalf("%d: %s", status, text)
	}
	return text
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantText(t *testing.T, text string, present bool, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) != present {
			t.Errorf("%q is present: %v, want %v", part, !present, present)
		}
	}
}

func TestScrapeGivesWhatIsKnown(t *testing.T) {
	text := scrape(t, fakeArchive{})
	wantText(t, text, true, "\ngems_up 1\n", "\ngems_degraded_files 2\n", "\ngems_unavailable_files 1\n", "\ngems_repaired_bytes_total 77\n",
		"\ngems_catalog_wal_bytes 4096\n", "\ngems_stream_unsealed_bytes 512\n", "\ngems_stream_oldest_unsealed_timestamp_seconds 1000\n",
		`gems_store_state{site="the \"lab\"",state="full",store="nas"} 1`, `gems_store_state{site="far",state="full",store="cloud"} 0`)
	wantText(t, text, false, `gems_store_room_bytes{site="far"`, `gems_store_last_listed_timestamp_seconds{site="far"`, "hidden")
}

func TestFailuresNeverLookLikeSafety(t *testing.T) {
	broken := errors.New("catalog /srv/hidden: disk I/O error")
	text := scrape(t, fakeArchive{figuresErr: broken})
	wantText(t, text, true, "\ngems_up 0\n", "\ngo_goroutines ")
	wantText(t, text, false, "gems_unavailable_files", "hidden")
	wantText(t, scrape(t, fakeArchive{aliveErr: broken}), true, "\ngems_up 0\n")
	if status, text := ask(newMonitor(fakeArchive{aliveErr: broken}, zerolog.Nop()).health); status != http.StatusServiceUnavailable || strings.Contains(text, "hidden") {
		t.Errorf("health: %d %s", status, text)
	}
}

func TestEveryNamedMetricIsExportedAndDocumented(t *testing.T) {
	text, names := scrape(t, fakeArchive{}), regexp.MustCompile(`\b(gems|go|process)_\w+`)
	for _, file := range []string{alertsFile, dashboardFile, manualFile} {
		found := names.FindAllString(read(t, file), -1)
		if len(found) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range found {
			wantText(t, text, true, "\n# TYPE "+name+" ")
		}
	}
	wantText(t, read(t, manualFile), true, regexp.MustCompile(`\bgems_\w+`).FindAllString(text, -1)...)
}

func TestPromtoolTestsEveryAlert(t *testing.T) {
	const cases = "testdata/alerts.yml"
	alerts := regexp.MustCompile(`\bGems[A-Z]\w+`).FindAllString(read(t, alertsFile), -1)
	wantText(t, read(t, cases), true, alerts...)
	wantText(t, read(t, manualFile), true, alerts...)
	tooltest.Run(t, ".", "promtool", "check", "rules", alertsFile)
	tooltest.Run(t, ".", "promtool", "test", "rules", cases)
}

func TestPromtoolAcceptsMetricsConfigurationAndQueries(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr     string `json:"expr"`
				Interval string `json:"interval"`
			} `json:"targets"`
		} `json:"panels"`
	}
	if err := json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard); err != nil {
		t.Fatal(err)
	}
	queries := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			// Grafana presumes a scrape every 15 s. Prometheus makes one a minute, which leaves a short rate empty.
			if strings.Contains(target.Expr, "$__rate_interval") && target.Interval != "1m" {
				t.Errorf("%s has no least step of a minute", target.Expr)
			}
			queries += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		"queries.yml": queries, "scraped": scrape(t, fakeArchive{}), "gems.token": "", "gems.crt": "",
		"gems-alerts.yml": read(t, alertsFile), "prometheus.yml": read(t, "../../configs/monitoring/prometheus.yml"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	wantText(t, tooltest.Run(t, dir, "promtool", "check", "rules", "queries.yml"), false, ": 0 rules")
	tooltest.Run(t, dir, "promtool", "check", "config", "prometheus.yml")
	tooltest.Run(t, dir, "sh", "-c", "promtool check metrics <scraped")
}
