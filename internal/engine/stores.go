package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/auditor"
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

func newID() string { return strings.ToLower(rand.Text()) }

// errBlank: the store has no marker.
var errBlank = errors.New("it has no marker")

// markerOf reads the marker of a configured store, whatever the catalog thinks of it.
func (e *Engine) markerOf(ctx context.Context, name string) (fleet.Marker, error) {
	link := e.archive.Fleet.Stranger(name)
	if link == nil {
		return fleet.Marker{}, errors.New("it is marked unconfirmed, or is not in the configuration")
	}
	return markerAt(ctx, link)
}

func sameStore(name, other string) error {
	return client.Errorf(client.CodeUsage, "stores %q and %q lead to the same place (it has one store id), and one copy must not count twice; correct a url or a mount", other, name)
}

// Init implements client.Service.
func (e *Engine) Init(ctx context.Context) (report client.InitReport, err error) {
	if err := e.followFile(ctx); err != nil {
		return report, err
	}
	e.archive.Fleet.RetryLogins()
	cfg := e.archive.Fleet.Config()
	if err := e.checkRules(ctx, cfg); err != nil {
		return report, err
	}
	if report.Archive, err = e.found(ctx, cfg); err != nil {
		return report, err
	}
	report.StateDir = cfg.StateDir
	for _, c := range cfg.Stores {
		v, err := e.archive.Fleet.View(ctx)
		if err != nil {
			return report, err
		}
		row := client.StoreInit{Name: c.Name, URL: c.URL}
		if _, unknown := v.Named(c.Name); unknown != nil {
			if err = e.adopt(ctx, v, c, false); client.CodeOf(err) == client.CodeUsage || ctx.Err() != nil {
				return report, err
			} else if row.New = err == nil; err != nil {
				row.Error = err.Error()
			}
		}
		report.Stores = append(report.Stores, row)
	}
	if err := e.introduce(ctx, fleet.Thorough); err != nil {
		return report, err
	}
	before, err := e.archive.Fleet.View(ctx)
	if err == nil {
		_, err = e.followPools(ctx, atInit)
	}
	if err != nil {
		return report, err
	}
	var v *fleet.View
	if err := e.archive.DB.View(ctx, func(r *metadb.Reader) { v = e.archive.Fleet.ViewIn(r); report.Notes = poolNotes(r, v) }); err != nil {
		return report, err
	}
	for i, row := range report.Stores {
		if m, _ := v.Named(row.Name); m.DownReason != "" {
			report.Stores[i].Unreachable, report.Notes = m.DownReason, append(report.Notes, m.Name+": "+m.DownReason+".")
		}
	}
	for id := range v.Volunteered.Intersect(v.Reachable).All() {
		m := v.Member(id)
		report.Stores = append(report.Stores, client.StoreInit{Name: m.Name, URL: m.Config.URL, New: before.Member(id).Marker != m.Marker})
	}
	report.Notes = append(report.Notes, sharedDisks(v)...)
	return report, nil
}

// sharedDisks points out stores that one disk failure would take together, which
// is also how a mistyped or unmounted mount point shows.
func sharedDisks(v *fleet.View) (notes []string) {
	for i, m := range v.Members {
		var sharing policies.Set
		for _, other := range v.Members {
			if m.Device != 0 && other.Device == m.Device {
				sharing.Add(other.ID)
			}
		}
		if sharing.Len() > 1 && !slices.ContainsFunc(v.Members[:i], func(earlier fleet.Member) bool { return sharing.Has(earlier.ID) }) {
			notes = append(notes, v.ListBriefly(sharing)+" are on one file system, so one failure can take all their copies; check their paths and mounts.")
		}
	}
	return notes
}

// introduce gives new stores the journal and this controller's claim.
func (e *Engine) introduce(ctx context.Context, patience fleet.Patience) error {
	if err := e.archive.Begin(ctx, patience); errors.Is(err, archive.ErrRulesPending) {
		return nil
	} else if err != nil {
		return err
	}
	v, err := e.archive.Fleet.View(ctx)
	if err != nil {
		return err
	}
	e.archive.Announce(ctx, v)
	e.wake()
	return e.archive.CompleteJournal(ctx)
}

// found gives a new catalog its archive, and returns the archive's id.
func (e *Engine) found(ctx context.Context, cfg *config.Config) (string, error) {
	facts, err := e.archive.Facts(ctx)
	if err != nil || facts.Archive != "" {
		return facts.Archive, err
	}
	for _, c := range cfg.Stores {
		if _, err := e.markerOf(ctx, c.Name); err == nil || errors.Is(err, crypt.ErrMismatch) {
			return "", client.Errorf(client.CodeUsage, "store %q holds an archive already; run `gemsctl recover` to rebuild its catalog, or name an empty place", c.Name)
		}
	}
	for _, pool := range cfg.Pools {
		if err := checkUnused(ctx, e.archive.Fleet.Open, pool); err != nil {
			return "", err
		}
	}
	id := newID()
	return id, e.archive.ChangeFacts(ctx, func(f *metadb.Facts) { f.Archive, f.Catalog, f.Last = id, newID(), journal.Version{Epoch: 1} })
}

// adopt makes a configured store part of the archive. Only with force does it
// take the place of the one that the catalog knows by that name.
func (e *Engine) adopt(ctx context.Context, v *fleet.View, c config.Store, force bool) error {
	facts, err := e.archive.Facts(ctx)
	if err != nil {
		return err
	}
	marker, err := e.markerOf(ctx, c.Name)
	owner := slices.IndexFunc(v.Members, func(m fleet.Member) bool { return m.Marker == marker.Store })
	row := metadb.Store{Name: c.Name, Marker: marker.Store, Site: c.Site, SampledUntil: v.Now, History: policies.History{Since: v.Now}}
	switch {
	case errors.Is(err, errBlank) || errors.Is(err, fleet.ErrBadMarker) && force:
	case err != nil:
		return err
	case marker.Archive != facts.Archive:
		return fmt.Errorf("%s belongs to another archive; name an empty place", c.URL)
	case owner >= 0 && v.Members[owner].Config.Name != "":
		return sameStore(c.Name, v.Members[owner].Name)
	case owner >= 0:
		return e.alterStore(ctx, v.Members[owner], "renamed", func(s *metadb.Store) { s.Name, s.Site = c.Name, c.Site })
	case slices.Contains(facts.Forgotten, marker.Store) && !force:
		return fmt.Errorf("it was forgotten; take it out of the configuration, or adopt it again with `gemsctl store init %s`", c.Name)
	default:
		row.Unread = true
	}
	unmarked := err != nil || slices.Contains(facts.Forgotten, marker.Store)
	seal, err := v.CheckSeal(c, facts.Archive)
	if err != nil {
		return err
	}
	if unmarked {
		if row.Marker, err = mark(ctx, v, e.archive.Fleet.Stranger(c.Name), c, facts.Archive, seal); err != nil {
			return err
		}
	}
	registered := true
	err = e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		fleet.Seal(tx, c, row.Marker, seal)
		if old, unknown := v.Named(c.Name); unknown == nil {
			tx.LoseStore(old.ID)
			tx.ChangeStore(old.ID, func(s *metadb.Store) { *s = row })
			tx.ChangeFacts(func(f *metadb.Facts) { f.Forgotten = append(f.Forgotten, old.Marker) })
		} else {
			_, registered = tx.AddStore(row)
		}
		tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "adopted", Store: c.Name}})
	})
	if err == nil && !registered {
		err = fmt.Errorf("the archive has %d stores, which is the limit; forget one first", policies.MaxStores)
	}
	return err
}

// alterStore changes a store's standing, and logs that.
func (e *Engine) alterStore(ctx context.Context, m fleet.Member, action string, change func(*metadb.Store)) error {
	defer e.wake()
	return e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.ChangeStore(m.ID, change)
		tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: action, Store: m.Name}})
	})
}

// ChangeStore implements client.Service.
func (e *Engine) ChangeStore(ctx context.Context, req client.StoreRequest) (report client.StoreReport, err error) {
	report.Name = req.Name
	if err := e.followFile(ctx); err != nil && req.Action == client.AdoptStore {
		return report, err
	}
	// Rules that wait for a store must not keep anyone from putting it right.
	if err := e.archive.Begin(ctx, fleet.Brisk); err != nil && !errors.Is(err, archive.ErrRulesPending) {
		return report, err
	}
	v, err := e.archive.Fleet.View(ctx)
	if err != nil {
		return report, err
	}
	m, err := v.Named(req.Name)
	c, configured := v.Config.Store(req.Name)
	switch {
	case req.Action == client.AdoptStore && configured:
		report.Message, err = e.replaceStore(ctx, v, c)
	case req.Action == client.AdoptStore && metadb.PoolOf(req.Name) != "":
		report.Message, err = e.readmit(ctx, v, req.Name)
	case err != nil:
	case req.Action == client.AdoptStore:
		err = client.Errorf(client.CodeUsage, "store %q is not in the configuration; add it there first", req.Name)
	case req.Action == client.PauseStore && !req.Until.IsZero() && !req.Until.After(v.Now):
		err = client.Errorf(client.CodeUsage, "%s has passed; name a time to come, or a duration such as 2h", fleet.Clock(req.Until))
	case req.Action == client.PauseStore:
		report.Message = fmt.Sprintf("%s is paused: nothing is written or deleted there, and its copies are not replaced. `gemsctl store resume %s` ends that.", m.Name, m.Name)
		err = e.alterStore(ctx, m, "paused", func(s *metadb.Store) { s.Paused, s.PausedUntil = true, req.Until })
	case req.Action == client.ResumeStore:
		report.Message = m.Name + " is in use again. `gemsctl repair` gives it what it lacks."
		err = e.alterStore(ctx, m, "resumed", func(s *metadb.Store) { s.Paused, s.PausedUntil, s.Draining = false, time.Time{}, false })
	case req.Action == client.ForgetStore:
		report.Message, err = e.forget(ctx, m, req)
	default:
		err = client.Errorf(client.CodeUsage, "%q is not an action on a store", req.Action)
	}
	if err != nil {
		return client.StoreReport{Name: req.Name}, err
	}
	return report, e.archive.RecordSetup(ctx)
}

func (e *Engine) replaceStore(ctx context.Context, v *fleet.View, c config.Store) (string, error) {
	m, unknown := v.Named(c.Name)
	if marker, err := e.markerOf(ctx, c.Name); unknown == nil && err == nil && marker.Store == m.Marker {
		return c.Name + " is part of the archive already.", nil
	}
	if err := e.adopt(ctx, v, c, true); err != nil {
		return "", fmt.Errorf("store %q: %w", c.Name, err)
	}
	if err := e.introduce(ctx, fleet.Thorough); err != nil || c.PurgeAfter == 0 || unknown != nil {
		return c.Name + " is adopted. `gemsctl repair` fills it, or gemsd does.", err
	}
	// An audit rereads what a purge has spared, and counts it again.
	audit, err := auditor.Run(ctx, e.archive, auditor.Options{Stores: policies.Only(m.ID), Progress: client.NoProgress})
	return fmt.Sprintf("%s is adopted again, with the %s that survived. `gemsctl repair` replaces the rest, or gemsd does.", c.Name, humanize.Bytes(uint64(audit.VerifiedBytes))), cmp.Or(err, e.ageScratch(ctx))
}

func (e *Engine) forget(ctx context.Context, m fleet.Member, req client.StoreRequest) (string, error) {
	var stranded int64
	var unseen policies.Set
	if err := e.archive.DB.View(ctx, func(r *metadb.Reader) {
		s, totals := e.archive.SurveyIn(r), r.Totals()
		_, unseen = s.UnseenRules(totals)
		onlyThere := func(id metadb.GroupID) bool {
			return s.Group(id).Good == policies.Only(m.ID) || m.Unread && s.Group(id).Good.Empty()
		}
		for _, t := range totals {
			if slices.ContainsFunc(t.Shape, onlyThere) {
				stranded += t.Files
			}
		}
	}); err != nil {
		return "", err
	}
	has := "has"
	if m.Unread {
		has = "has not been read, and may have"
	}
	last := fmt.Sprintf("%s %s the last good copy of %s", m.Name, has, fleet.Count(stranded, "file", "files"))
	if unseen.Has(m.ID) {
		last = m.Name + " has not been read, and may have files that the catalog knows nothing of"
	}
	harmless := stranded == 0 && !unseen.Has(m.ID)
	switch {
	case req.DryRun && harmless:
		return "Every file on " + m.Name + " has a good copy elsewhere, so forgetting it would lose nothing. Nothing was changed.", nil
	case req.DryRun:
		return last + ". Nothing was changed.", nil
	case !harmless && !req.Yes:
		return "", fmt.Errorf("%s; bring it back and drain it, or add --yes to give that up", last)
	}
	defer e.wake()
	next := "take it out of the configuration"
	if m.Pool() != "" {
		next = fmt.Sprintf("it joins its pool again only through `gemsctl store init %s`", m.Name)
	}
	return m.Name + " is forgotten; " + next + ". Whatever is on it stays there, so wipe it before it is used for anything else.",
		e.archive.DB.Update(ctx, func(tx *metadb.Tx) {
			tx.ForgetStore(m.ID)
			ban(tx, m)
			tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "forgotten", Store: m.Name}})
		})
}
