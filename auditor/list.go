package auditor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/blob"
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
	hash blob.Hash
	// name is empty if it was not listed.
	name string
}

// list compares a store's listing with the catalog, and reports whether there was one.
func (p *pass) list(ctx context.Context, m fleet.Member, audit *client.StoreAudit) (bool, error) {
	// The catalog is read first, so that a copy made meanwhile is never missed.
	expected, err := metadb.Get(ctx, p.DB, func(r *metadb.Reader) map[blob.Hash]metadb.Listed { return r.Inventory(m.ID) })
	if err != nil {
		return false, err
	}
	var suspects []suspect
	var unlisted map[blob.Hash]metadb.Listed
	err = p.List(ctx, m.Link, "", func() {
		suspects, unlisted, *audit = nil, maps.Clone(expected), client.StoreAudit{}
	}, func(o store.Object) {
		hash, ours := archive.HashOf(o.Name)
		if row := expected[hash]; ours && (!row.Good || row.Size != o.Size) {
			suspects = append(suspects, suspect{hash, o.Name})
		} else if !ours && !isFixture(o.Name) {
			addUnknown(audit, o.Name)
		}
		delete(unlisted, hash)
	})
	if err != nil || !p.Fleet.Confirm(ctx, m.Link) {
		return false, ctx.Err()
	}
	audit.Checked = int64(len(expected))
	for hash := range unlisted {
		suspects = append(suspects, suspect{hash: hash})
	}
	for chunk := range slices.Chunk(suspects, batch) {
		if err := p.resolve(ctx, m, chunk, audit); err != nil {
			return false, err
		}
	}
	advice, cause := m.Link.Advice(ctx)
	return true, p.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.ChangeStore(m.ID, func(s *metadb.Store) {
			if s.Listed, s.Unknown, s.UnknownNames = p.Now(), audit.Unknown, audit.UnknownNames; cause == nil {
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
			b, known := r.BlobNamed(s.hash)
			switch listed := s.name != ""; {
			case listed && (!known || b.Object() != s.name):
				unknown = append(unknown, s.name)
			case b.Good.Has(m.ID), !listed && (b.Corrupt | b.Unreadable).Has(m.ID):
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
	return p.settle(ctx, m, unsure)
}

// settle decides about copies that a crash left half recorded, or that have come
// back. They count only once their bytes have been read.
func (p *pass) settle(ctx context.Context, m fleet.Member, candidates []metadb.Blob) error {
	for _, b := range candidates {
		unlock, idle := p.Locks.TryExclusive(b.Hash)
		if !idle {
			continue // it is being written or deleted right now
		}
		var err error
		if state := p.Look(ctx, m.Link, []metadb.Blob{b}, archive.Reread)[0].State; state != "" {
			err = p.DB.Update(ctx, func(tx *metadb.Tx) {
				if now, _ := tx.Blob(b.ID); state == metadb.Missing && now.Unsure.Has(m.ID) {
					tx.DropCopy(b.ID, m.ID)
				} else if state != metadb.Missing {
					tx.SetCopy(b.ID, m.ID, state)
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
