package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/replicator"
)

// ReadSetup reads the configuration that one store's journal holds, and that store's name in it.
func ReadSetup(ctx context.Context, via config.Store) (public config.Public, name string, err error) {
	if via.Kind == config.KindNode {
		return public, "", client.Errorf(client.CodeUsage, "%s answers only a control host that it has joined; name another store, or write the configuration by hand and run `gemsctl recover`", via.URL)
	}
	opened, err := new(nodeBook).openStore(via)
	if err != nil {
		return public, "", err
	}
	link := fleet.Connect(0, via, opened)
	defer link.Close()
	marker, err := fleet.ReadMarker(ctx, link)
	if errors.Is(err, store.ErrNotFound) {
		return public, "", client.Errorf(client.CodeUsage, "%s is not a gems store: it has no %s; name the folder or prefix that has one", via.URL, store.MarkerName)
	}
	var setup *journal.Setup
	if err == nil {
		setup, err = archive.LatestSetup(ctx, link, marker.Archive)
	}
	if err != nil {
		return public, "", fmt.Errorf("%s: %w", via.URL, err)
	}
	name = via.Name
	if i := slices.IndexFunc(setup.Stores, func(s journal.Store) bool { return s.ID == marker.Store }); i >= 0 {
		name = setup.Stores[i].Name
	}
	if metadb.PoolOf(name) != "" {
		return public, "", client.Errorf(client.CodeUsage, "%s is a volunteered server, whose word on the configuration cannot be trusted; name another store, or write the configuration by hand and run `gemsctl recover`", via.URL)
	}
	public, err = archive.PublicConfig(setup)
	return public, name, err
}

// Recover implements client.Service.
func (e *Engine) Recover(ctx context.Context, progress client.ProgressFunc) (report client.RecoverReport, err error) {
	a := e.archive
	if err := e.followFile(ctx); err != nil {
		return report, err
	}
	a.Fleet.RetryLogins()
	if err := e.enrol(ctx); err != nil {
		return report, err
	}
	a.Fleet.ForgiveStalls()
	v, _, err := a.Fleet.Probe(ctx, fleet.Thorough)
	if err != nil {
		return report, err
	}
	if err := a.Replay(ctx, v, &report, progress); err != nil {
		return report, err
	}
	cfg := a.Fleet.Config()
	if err := a.DB.Update(ctx, func(tx *metadb.Tx) { followSetup(tx, cfg) }); err != nil {
		return report, err
	}
	if err := e.configure(ctx, cfg, false); err != nil {
		return report, err
	}
	if v, err = e.recoverPools(ctx); err != nil {
		return report, err
	}
	if err := a.AdoptAll(ctx, v); err != nil {
		return report, err
	}
	if err := e.recoverStreams(ctx, &report, func() error {
		if err := a.Reopen(ctx); archive.Fatal(ctx, err) {
			return err
		} else if err != nil {
			report.Notes = append(report.Notes, "The stores could not be told of the recovery: "+err.Error()+".")
		}
		return nil
	}); err != nil {
		return report, err
	}
	if err := e.ageScratch(ctx); err != nil {
		return report, err
	}
	e.wake()
	err = a.DB.View(ctx, func(r *metadb.Reader) { e.assessRecovery(r, &report) })
	return report, err
}

// recoverPools finds the pools' members, wherever they are now, and holds back
// the entries that only they have.
func (e *Engine) recoverPools(ctx context.Context) (*fleet.View, error) {
	v, _, err := e.archive.Fleet.Probe(ctx, fleet.Brisk)
	if err != nil {
		return nil, err
	}
	changed, err := e.followPools(ctx, inRecovery)
	if err == nil && changed {
		v, _, err = e.archive.Fleet.Probe(ctx, fleet.Brisk)
	}
	if err != nil {
		return nil, err
	}
	return v, e.archive.HoldEntries(ctx, v, true)
}

// enrol registers the configured stores by their markers, and stops all changes
// until the recovery has ended.
func (e *Engine) enrol(ctx context.Context) error {
	cfg := e.archive.Fleet.Config()
	facts, err := e.archive.Facts(ctx)
	if err != nil {
		return err
	}
	markers, causes := make([]fleet.Marker, len(cfg.Stores)), make([]error, len(cfg.Stores))
	var reads sync.WaitGroup
	for i, c := range cfg.Stores {
		reads.Go(func() { markers[i], causes[i] = e.markerOf(ctx, c.Name) })
	}
	reads.Wait()
	var rows []metadb.Store
	var reasons []string
	for i, c := range cfg.Stores {
		twin := slices.IndexFunc(rows, func(s metadb.Store) bool { return s.Marker == markers[i].Store })
		switch {
		case causes[i] != nil:
			reasons = append(reasons, c.Name+": "+causes[i].Error())
		case facts.Archive != "" && markers[i].Archive != facts.Archive:
			return client.Errorf(client.CodeUsage, "store %q belongs to another archive than the catalog or the stores before it; take it out of the configuration, or use another state_dir", c.Name)
		case twin >= 0:
			return sameStore(c.Name, rows[twin].Name)
		default:
			facts.Archive = markers[i].Archive
			rows = append(rows, metadb.Store{Name: c.Name, Site: c.Site, Marker: markers[i].Store, SampledUntil: e.archive.Now()})
		}
	}
	if len(rows) == 0 && facts.Archive == "" {
		var ofPools []string
		facts.Archive, ofPools = e.archiveOfPools(ctx)
		reasons = append(reasons, ofPools...)
	}
	if len(rows) == 0 && (facts.Archive == "" || len(cfg.Pools) == 0) {
		return e.awaitNodes(ctx, cfg, fmt.Errorf("no store could be read (%s)", strings.Join(reasons, "; ")))
	}
	return e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		for _, row := range rows {
			register(tx, row)
			c, _ := cfg.Store(row.Name)
			seal, _ := fleet.SealOf(c, facts.Archive) // its marker has just accepted the key
			fleet.Seal(tx, c, row.Marker, seal)
		}
		for _, s := range tx.Stores() {
			tx.ChangeStore(s.ID, func(s *metadb.Store) { s.Unread = true })
		}
		tx.ChangeFacts(func(f *metadb.Facts) {
			if f.Archive, f.Behind = facts.Archive, "a recovery was begun and has not ended"; f.Catalog == "" {
				f.Catalog = newID()
			}
		})
	})
}

// register enters a store that was just seen. It takes its name from whichever had it.
func register(tx *metadb.Tx, row metadb.Store) {
	known := false
	for _, s := range tx.Stores() {
		if s.Marker == row.Marker {
			known = true
			tx.ChangeStore(s.ID, func(s *metadb.Store) { s.Name, s.Site = row.Name, row.Site })
		} else if s.Name == row.Name {
			tx.ChangeStore(s.ID, func(s *metadb.Store) { s.Name = formerName(s.Name, s.Marker) })
		}
	}
	if !known {
		tx.AddStore(row)
	}
}

// formerName is for a store whose name another has taken.
func formerName(name, marker string) string { return fmt.Sprintf("%s-%.6s", name, marker) }

// followSetup enters the stores that the journal knows and that were not seen,
// and drops those that it has forgotten.
func followSetup(tx *metadb.Tx, cfg *config.Config) {
	setup := tx.Setup()
	if setup == nil {
		return
	}
	for _, s := range tx.Stores() {
		if slices.Contains(setup.Forgotten, s.Marker) {
			tx.ForgetStore(s.ID)
		}
	}
	tx.ChangeFacts(func(f *metadb.Facts) {
		f.Forgotten = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Forgotten, setup.Forgotten))))
		f.InheritRules = !cfg.HasRules
		if f.Seals == nil {
			f.Seals = map[string]string{}
		}
		maps.Copy(f.Seals, setup.Seals)
	})
	known := tx.Stores()
	for _, listed := range setup.Stores {
		if i := slices.IndexFunc(known, func(s metadb.Store) bool { return s.Marker == listed.ID }); i >= 0 {
			tx.ChangeStore(known[i].ID, func(s *metadb.Store) { s.Draining = listed.Draining })
		} else if !slices.Contains(tx.Facts().Forgotten, listed.ID) {
			if slices.ContainsFunc(known, func(s metadb.Store) bool { return s.Name == listed.Name }) {
				listed.Name = formerName(listed.Name, listed.ID)
			}
			tx.AddStore(metadb.Store{Name: listed.Name, Marker: listed.ID, Site: listed.Site, Draining: listed.Draining, Unread: true})
			known = tx.Stores()
		}
	}
}

func (e *Engine) assessRecovery(r *metadb.Reader, report *client.RecoverReport) {
	s, totals := e.archive.SurveyIn(r), r.Totals()
	report.Health = s.Health(totals)
	for _, m := range s.Members {
		if m.Unread && s.Volunteered.Has(m.ID) {
			report.Notes = append(report.Notes, m.Name+" could not be read; what only it has is found once it is back.")
		} else if m.Unread {
			report.Unread = append(report.Unread, m.Name)
		}
	}
	if report.UnavailableFiles > 0 {
		for _, p := range replicator.Problems(r, s, totals, e.listing(client.MaxBatch)) {
			if p.Kind == client.ProblemLost {
				report.Lost = append(report.Lost, p.Paths...)
			}
		}
	}
	report.Notes = slices.Concat(report.Notes, archiveNotes(r.Facts(), s), poolNotes(r, s.View))
}
