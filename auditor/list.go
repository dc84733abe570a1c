package auditor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/metadb"
)

const (
	// batch is how many copies are looked at between two transactions.
	batch = 256
	// maxUnknownNames bounds the names that are kept of a store's unknown objects.
	maxUnknownNames = 100
)

// suspect is a copy on which the listing and the catalog disagree.
type suspect struct {
	// A listed object has its name, and a copy that was not listed has its blob.
	name string
	blob metadb.BlobID
}

func (s suspect) find(r *metadb.Reader) (metadb.Blob, bool) {
	if hash, listed := archive.HashOf(s.name); listed {
		return r.BlobNamed(hash)
	}
	return r.Blob(s.blob)
}

// list compares a store's listing with the catalog, and reports whether there was one.
func (p *pass) list(ctx context.Context, m fleet.Member, audit *client.StoreAudit) (bool, error) {
	// It takes several round trips, which need not wait for the listing.
	var advice []string
	var unadvised error
	var advising sync.WaitGroup
	advising.Go(func() { advice, unadvised = m.Link.Advice(ctx) })
	defer advising.Wait()

	var suspects []suspect
	var expected metadb.Inventory
	var unread error
	err := p.List(ctx, m.Link, "", func() {
		// The catalog is read first, so that a copy made meanwhile is never missed.
		unread = p.DB.View(ctx, func(r *metadb.Reader) { expected = r.Inventory(m.ID) })
		suspects, *audit = nil, client.StoreAudit{Findings: client.Findings{Checked: int64(len(expected.Rows))}}
	}, func(o store.Object) {
		if row := expected.Find(o.Name); row != nil {
			if row.Seen = true; !row.Good || row.Size != o.Size || o.Cold && !row.Cold {
				suspects = append(suspects, suspect{name: o.Name})
			}
		} else if _, ours := archive.HashOf(o.Name); ours {
			suspects = append(suspects, suspect{name: o.Name})
		} else if !isFixture(o.Name) {
			addUnknown(audit, o.Name)
		}
	})
	if unread != nil || err != nil || !p.Fleet.Confirm(ctx, m.Link) {
		audit.Checked = 0
		return false, cmp.Or(unread, ctx.Err())
	}
	for _, row := range expected.Rows {
		if !row.Seen {
			suspects = append(suspects, suspect{blob: row.Blob})
		}
	}
	for chunk := range slices.Chunk(suspects, batch) {
		if err := p.resolve(ctx, m, chunk, audit); err != nil {
			return false, err
		}
	}
	advising.Wait()
	return true, p.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.ChangeStore(m.ID, func(s *metadb.Store) {
			if s.Listed, s.Unknown, s.UnknownNames = p.Now(), audit.Unknown, audit.UnknownNames; unadvised == nil {
				s.Advice = advice
			}
		})
	})
}

// isFixture reports whether an object is one of gems' own that is neither a blob nor an entry.
func isFixture(name string) bool {
	return name == store.MarkerName || name == store.ProbeName || archive.IsClaim(name) ||
		strings.HasPrefix(name, store.TempFolder) && strings.HasSuffix(name, store.TempSuffix)
}

func addUnknown(audit *client.StoreAudit, name string) {
	if audit.Unknown++; len(audit.UnknownNames) < maxUnknownNames {
		audit.UnknownNames = append(audit.UnknownNames, client.Path(strings.ReplaceAll(name, "\x00", "")))
	}
}

// resolve asks the store about each suspect, since a listing proves nothing.
func (p *pass) resolve(ctx context.Context, m fleet.Member, suspects []suspect, audit *client.StoreAudit) error {
	var doubted, unsure []metadb.Blob
	var unknown []string
	if err := p.DB.View(ctx, func(r *metadb.Reader) {
		for _, s := range suspects {
			b, known := s.find(r)
			switch listed := s.name != ""; {
			case listed && (!known || b.Object() != s.name):
				unknown = append(unknown, s.name)
			case b.Good.Has(m.ID), !listed && b.Corrupt.Union(b.Unreadable).Has(m.ID):
				doubted = append(doubted, b)
			case b.Unsure.Has(m.ID), listed && !b.Present().Has(m.ID):
				unsure = append(unsure, b)
			}
		}
	}); err != nil {
		return err
	}
	for _, name := range unknown {
		// gc may have deleted and forgotten it since the listing.
		if _, err := m.Link.Stat(ctx, name); !errors.Is(err, store.ErrNotFound) {
			addUnknown(audit, name)
		}
	}
	if _, err := p.Check(ctx, m.Link, doubted, archive.Exists); err != nil {
		return err
	}
	return p.settle(ctx, m, unsure, audit)
}

// settle decides about copies that a crash left half recorded, or that have come
// back. They count only once their bytes have been read.
func (p *pass) settle(ctx context.Context, m fleet.Member, candidates []metadb.Blob, audit *client.StoreAudit) error {
	for _, b := range candidates {
		unlock, idle := p.Locks.TryExclusive(b.Hash)
		if !idle {
			continue // it is being written or deleted right now
		}
		var err error
		if state := p.Look(ctx, m.Link, []metadb.Blob{b}, archive.Reread)[0].State; state != "" {
			if state == metadb.Good || state == metadb.Corrupt {
				audit.VerifiedBytes += b.Size
			}
			err = p.DB.Update(ctx, func(tx *metadb.Tx) {
				if now, _ := tx.Blob(b.ID); state == metadb.Missing && now.Unsure.Has(m.ID) {
					tx.DropCopy(b.ID, m.ID)
				} else if state != metadb.Missing {
					tx.SetCopy(b.ID, m.ID, state)
					p.RecordDigest(tx, b.ID, m.ID)
					tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "found", Blob: b.Hash, Store: m.Name, Reason: "the copy is " + string(state)}})
				}
			})
		}
		if unlock(); err != nil {
			return err
		}
	}
	return nil
}
