package archive

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// change is what one commit does. It takes effect in the catalog whole or not at all.
type change struct {
	// files have their extents filled in.
	files    []metadb.Record
	removals []client.FileID
	setup    *journal.Setup
	// replaces lists the entries whose records this change repeats. They and
	// the files share one rule.
	replaces []metadb.Entry
	// event, if it has an action, is logged for the change's records.
	event client.Event
}

// draft is an entry and its bytes.
type draft struct {
	*journal.Entry
	data []byte
	ship *shipment
}

// commit writes a change to the journal and then to the catalog. Its data is on
// the stores already. The caller holds the naming lock.
func (w *writer) commit(c change) error {
	drafts, err := w.intend(c)
	if err != nil {
		return err
	}
	for _, d := range drafts {
		buffer := blob.NewBuffer(len(d.data))
		copy(buffer.Data, d.data)
		w.flying.Go(func() {
			defer buffer.Release()
			w.ship(d.ship, buffer)
		})
	}
	for _, d := range drafts {
		<-d.ship.safe
		err = cmp.Or(err, d.ship.err)
	}
	if err != nil {
		return fmt.Errorf("writing a journal entry: %w", err)
	}
	if len(drafts) == 0 {
		return nil
	}
	return w.update(func(tx *metadb.Tx) {
		for _, d := range drafts {
			tx.Apply(d.ship.blob.EntryName(), d.ship.blob.Size, d.Entry)
		}
		if c.event.Action != "" {
			tx.Log(c.logged(client.Caller(w.ctx)))
		}
	})
}

// intend turns a change into entries, one for each rule, and records them as intended.
func (w *writer) intend(c change) (drafts []draft, err error) {
	var facts metadb.Facts
	var entries map[string]*journal.Entry
	var v *fleet.View
	if err := w.DB.View(w.ctx, func(r *metadb.Reader) { facts, entries, v = r.Facts(), c.entries(r), w.Fleet.ViewIn(r) }); err != nil || len(entries) == 0 {
		return nil, err
	}
	if facts.Behind != "" {
		return nil, behind(facts)
	}
	if v.Reachable.Without(v.Paused) != v.Known {
		facts.Last.Seq = leap(facts.Last.Seq, v.Now)
	}
	for _, rule := range slices.Sorted(maps.Keys(entries)) {
		// None is written unless all can be, or a restart would finish half the change.
		if err := journalBlocked(v, rule); err != nil {
			return nil, err
		}
		facts.Last.Seq++
		d := draft{Entry: entries[rule], ship: newShipment(policies.Demand{Rule: rule})}
		d.Format, d.Archive, d.Version, d.Time, d.Rule = d.LeastFormat(), facts.Archive, facts.Last, w.Now().UTC(), rule
		if d.data, err = d.Encode(); err != nil {
			return nil, fmt.Errorf("encoding a journal entry: %w", err)
		}
		d.ship.blob = metadb.Blob{Hash: blob.Sum(d.data), Size: int64(len(d.data)), Version: d.Version}
		w.hold(d.ship.blob.Hash)
		drafts = append(drafts, d)
	}
	return drafts, w.update(func(tx *metadb.Tx) {
		tx.ChangeFacts(func(f *metadb.Facts) {
			f.Last = facts.Last
			for _, file := range c.files {
				f.LastFile = max(f.LastFile, file.ID)
			}
		})
		for _, d := range drafts {
			tx.IntendEntry(d.ship.blob.EntryName(), d.ship.blob.Size, d.Rule)
		}
	})
}

// leap moves a sequence number up to the clock's. A store that is away may hold
// entries that this catalog has never seen, if it is a backup or was recovered
// without that store. Were their numbers used again, making one entry void would
// make its namesake void too. Leaps are rare because each costs a span for good.
func leap(seq int64, now time.Time) int64 {
	const perSecond, slack, limit = 100, 600, 900_000_000_000
	if byClock := min(now.Unix()*perSecond, limit); byClock-seq > slack*perSecond {
		return byClock
	}
	return seq
}

func (c change) entries(r *metadb.Reader) map[string]*journal.Entry {
	entries := map[string]*journal.Entry{}
	under := func(rule string) *journal.Entry {
		if entries[rule] == nil {
			entries[rule] = &journal.Entry{}
		}
		return entries[rule]
	}
	type use struct {
		rule string
		pack blob.Hash
	}
	described, rule := map[use]bool{}, ""
	for _, f := range c.files {
		rule = f.Rule
		e := under(rule)
		e.Files = append(e.Files, f.File)
		if len(f.Extents) == 1 && f.Extents[0].Packed() && !described[use{rule, f.Extents[0].Blob}] {
			b, _ := r.BlobNamed(f.Extents[0].Blob)
			described[use{rule, b.Hash}] = true
			e.Packs = append(e.Packs, journal.Pack{Blob: b.Hash, Size: b.Size, Rules: b.Rules})
		}
	}
	if len(c.removals) > 0 || c.setup != nil {
		under("").Removals, under("").Setup = c.removals, c.setup
	}
	if len(c.replaces) > 0 {
		under(rule).Replaces = spansOf(c.replaces)
	}
	// An entry whose commit failed may have reached a store. It is made void, so
	// that a recovery cannot bring back what the catalog never had.
	if failed := r.Entries(metadb.Intended); len(failed) > 0 {
		under("").Replaces = journal.Merge(under("").Replaces, spansOf(failed))
	}
	return entries
}

func spansOf(entries []metadb.Entry) journal.Spans {
	var sets []journal.Spans
	for _, e := range entries {
		sets = append(sets, e.Replaces, journal.Only(e.Version))
	}
	return journal.Merge(sets...)
}

func (c change) logged(actor string) metadb.Event {
	e := metadb.Event{Event: c.event}
	e.Actor = actor
	ids := slices.Clone(c.removals)
	var newest time.Time
	if e.Action == "added" && len(c.files) > 0 {
		// New records have ids in a row. Those that they displace would stretch the span over other people's files.
		newest = slices.MaxFunc(c.files, func(a, b metadb.Record) int { return a.Added.Compare(b.Added) }).Added
	}
	for _, f := range c.files {
		if !f.Added.Before(newest) {
			ids = append(ids, f.ID)
		}
	}
	if len(ids) > 0 {
		e.First, e.Last = slices.Min(ids), slices.Max(ids)
	}
	return e
}

// commitWeight keeps the entries of one commit well under their limit. A single
// file may weigh more.
const commitWeight = 12 << 20

// commitAll commits changes to any number of records, which have their extents.
func (w *writer) commitAll(records []metadb.Record, event client.Event) error {
	for len(records) > 0 {
		n, weight := 1, records[0].Weight()
		for ; n < len(records); n++ {
			// A file and the version that it displaces go together.
			if weight += records[n].Weight(); weight > commitWeight && (records[n].Path != records[n-1].Path || records[n].Recipe != nil) {
				break
			}
		}
		if err := w.commit(change{files: records[:n], event: event}); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}
