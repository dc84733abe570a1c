package archive

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/desk"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// dispatch ships a lot in the background, and fills in the places of its content.
// A segment has one place, under the zero hash.
func (d *adoption) dispatch(p *put, s *shipment, lot desk.LotID, places map[blob.Hash]*place) {
	d.turns <- struct{}{}
	w := p.writer
	w.flying.Go(func() {
		defer func() { <-d.turns }()
		defer d.node.Drop(w.ctx, lot) //nolint:errcheck // if the node has gone, the next order says so
		if len(places) == 0 {
			return
		}
		kept := false
		if s.err = d.seal(w, s, lot, places); s.err == nil {
			kept, s.err = d.keep(w, s, lot)
		}
		if s.err == nil && !kept {
			// The node's store does not take it, so it goes the ordinary way.
			buffer := blob.NewBuffer(int(s.blob.Size))
			if s.err = d.take(w, s, lot, buffer); s.err == nil {
				hash := s.blob.Hash
				w.dispatch(s, buffer, func([]byte) blob.Hash { return hash }, nil)
				return
			}
			buffer.Release()
		}
		close(s.safe)
	})
}

func (d *adoption) seal(w *writer, s *shipment, lot desk.LotID, places map[blob.Hash]*place) error {
	sealed, err := d.node.Seal(w.ctx, lot, slices.Collect(maps.Keys(places)))
	if err != nil {
		return err
	}
	if !s.packed {
		sealed.Members = []blob.Member{{Length: sealed.Size}}
	}
	sound := !sealed.Hash.IsZero() && sealed.Size <= blob.TargetSize && len(sealed.Members) == len(places)
	for _, m := range sealed.Members {
		at := places[m.Hash]
		if sound = sound && at != nil && at.length == m.Length && m.Offset >= 0 && m.Offset <= sealed.Size-m.Length && s.packed == (m.Offset > 0); sound {
			at.offset = m.Offset
			delete(places, m.Hash)
		}
	}
	if !sound {
		return fmt.Errorf("node %s made another blob than it was asked for; see its log", d.node.Node)
	}
	s.blob.Hash, s.blob.Size = sealed.Hash, sealed.Size
	return nil
}

// keep has the node write a blob, unless the stores have it. It reports whether the blob is safe.
func (d *adoption) keep(w *writer, s *shipment, lot desk.LotID) (bool, error) {
	w.hold(s.blob.Hash)
	f := flight{writer: w, s: s}
	if err := f.confirmExisting(); err != nil {
		return false, err
	}
	only, write := policies.Only(d.store), false
	if err := w.update(func(tx *metadb.Tx) {
		f.view = w.Fleet.ViewIn(tx.Reader)
		h := policies.Holding{Demands: []policies.Demand{s.demand}}
		if write = !f.isSafe() && f.view.Takes(h, s.blob.Size, d.store, policies.FillTo); !write && !f.isSafe() {
			return
		}
		var rules []string
		if s.packed {
			rules = []string{s.demand.Rule}
		}
		if s.blob = tx.Stage(s.blob.Hash, s.blob.Size, rules...); write {
			tx.IntendCopy(s.blob.ID, d.store)
			h.Good = only
			w.keepTogether(&f.view.World, policies.Placement{Holding: h, Size: s.blob.Size})
		}
	}); err != nil {
		return false, err
	}
	if write {
		err := d.node.Keep(w.ctx, lot)
		absent := leftNothing(err)
		if err == nil {
			_, err = f.view.Member(d.store).Link.Holds(w.ctx, objectOf(s.blob, nil))
		}
		w.mu.Lock()
		w.landed = append(w.landed, landing{blob: s.blob.ID, store: d.store, good: err == nil, absent: absent})
		w.mu.Unlock()
		if err != nil {
			w.Log.Info().Str("node", d.node.Node).Err(err).Msg("a blob was not kept on its node")
			return false, nil
		}
		f.good = f.good.Union(only)
		w.written.Add(s.blob.Size)
	}
	if f.isSafe() {
		w.owe(s.blob)
	}
	return f.isSafe(), nil
}

// keepTogether chooses, once, the stores that get a put's further copies.
func (w *writer) keepTogether(world *policies.World, p policies.Placement) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.prefer.Empty() {
		for _, id := range world.Targets(p) {
			w.prefer.Add(id)
		}
	}
}

func (d *adoption) take(w *writer, s *shipment, lot desk.LotID, into *blob.Buffer) error {
	err := d.node.Take(w.ctx, lot, into.Data)
	if err == nil && blob.Sum(into.Data) != s.blob.Hash {
		return fmt.Errorf("node %s sent bytes that do not match their hash; check its memory", d.node.Node)
	}
	return err
}
