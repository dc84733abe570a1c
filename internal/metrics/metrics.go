// Package metrics answers monitors: Prometheus' scrapes, and checks of health.
// Only gemsd links it. No answer names a file, a stream or an address.
package metrics

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/api"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/version"
)

// patience is under Prometheus' default time-out of 10 s, so that a stuck catalog is reported as such.
const patience = 8 * time.Second

// Archive is what is watched.
type Archive interface {
	Figures(ctx context.Context) (engine.Figures, error)
	Alive(ctx context.Context) error
}

type monitor struct {
	archive Archive
	log     zerolog.Logger
	process *prometheus.Registry
}

func newMonitor(archive Archive, log zerolog.Logger) *monitor {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &monitor{archive, log, process}
}

// Mount serves /metrics and /healthz, both only to those with a token.
func Mount(archive Archive, log zerolog.Logger) api.Mount {
	return func(port api.Port) {
		m := newMonitor(archive, log)
		port.Handle("GET /healthz", http.HandlerFunc(m.health))
		port.Handle("GET /metrics", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := access.MayMonitor(r.Context()); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
			m.scrape(w, r)
		}))
	}
}

// scrape still gives the process's own metrics when the catalog fails, as they may show why.
func (m *monitor) scrape(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	var s snapshot
	s.gauge("build_info", "1, with the version of gemsd.", 1, prometheus.Labels{"version": version.String()})
	figures, err := m.archive.Figures(ctx)
	if err == nil {
		s.archive(figures)
		err = m.archive.Alive(ctx)
	}
	s.flag("up", "1 if gemsd can read its catalog and is watching its stores.", err == nil, nil)
	m.note(r, err)
	archive := prometheus.NewRegistry()
	archive.MustRegister(s)
	promhttp.HandlerFor(prometheus.Gatherers{m.process, archive}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// health says whether gemsd works, not whether the data is safe: a restart cures only the first.
// The cause goes to the log, since any token may ask.
func (m *monitor) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	w.Header().Set("Cache-Control", "no-store")
	if err := m.archive.Alive(ctx); err != nil {
		m.note(r, err)
		http.Error(w, "gemsd is not working; its log says why", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n") // The client may have gone.
}

func (m *monitor) note(r *http.Request, err error) {
	if err != nil && r.Context().Err() == nil {
		m.log.Error().Err(err).Str("path", r.URL.Path).Msg("told a monitor that gemsd is not working")
	}
}
