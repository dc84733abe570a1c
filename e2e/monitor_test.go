package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestMonitorsSeeFiguresAndNothingElse(t *testing.T) {
	l := newLab(t, listenOnLoopback, "a", "b")
	l.must(os.WriteFile(l.path("notes.txt"), []byte("seven b"), 0o644))
	l.run(0, "put notes.txt private/notes.txt")
	s := l.serveRemotely()
	monitor := s.visitor("prometheus", "--rights monitor")
	reports := func(lines ...string) bool {
		text := string(monitor.fetch(http.StatusOK, "GET /metrics", nil))
		l.expect(!strings.Contains(text, "private") && !strings.Contains(text, l.dir), "no path in the metrics", text)
		for _, line := range lines {
			if !strings.Contains(text, "\n"+line+"\n") {
				return false
			}
		}
		return !strings.Contains(text, "\ngems_catalog_wal_bytes 0\n") && !strings.Contains(text, "\ngems_state_free_bytes 0\n")
	}
	l.eventually("the figures of a sound archive", func() bool {
		return reports("gems_up 1", "gems_files 1", "gems_file_bytes 7", "gems_degraded_files 0", `gems_store_state{site="b",state="ok",store="b"} 1`)
	})
	monitor.run(1, "ls").says("may not read anything")
	monitor.fetch(http.StatusForbidden, "GET /v1/files/private/notes.txt", nil)
	l.run(2, "token add other --rights monitor --path private").says("whole archive")

	limited := s.visitor("ann", "--rights write --path private")
	limited.fetch(http.StatusForbidden, "GET /metrics", nil)
	limited.fetch(http.StatusOK, "GET /healthz", nil)
	stranger := limited
	stranger.issued.Secret = ""
	stranger.fetch(http.StatusUnauthorized, "GET /metrics", nil)
	stranger.fetch(http.StatusUnauthorized, "GET /healthz", nil)

	l.must(os.Rename(l.path("b"), l.path("b.away")))
	l.storeIs("b", "unreachable")
	l.eventually("the figures of an outage", func() bool {
		return reports("gems_up 1", "gems_degraded_files 1", `gems_store_state{site="b",state="unreachable",store="b"} 1`)
	})
	monitor.fetch(http.StatusOK, "GET /healthz", nil)
}
