package archive

import (
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// place is where some content goes. For a member of a pack it is filled in when
// the pack is sealed.
type place struct {
	ship           *shipment
	offset, length int64
}

// extent waits until the content is on a store.
func (p *place) extent() (journal.Extent, error) {
	<-p.ship.safe
	return journal.Extent{Blob: p.ship.blob.Hash, Offset: p.offset, Length: p.length}, p.ship.err
}

// content is bytes that may be shared: files share them only if the same stores
// are allowed to both.
type content struct {
	hash    blob.Hash
	allowed policies.Set
}

// packer gathers small files into packs, storing equal content once.
type packer struct {
	*writer
	view *fleet.View
	// usable says whether content may be taken from a pack that exists.
	usable func(metadb.Blob, policies.Demand) bool

	pack    *blob.Pack
	demand  policies.Demand
	allowed policies.Set
	// recent and older hold the content that the catalog may not know of yet.
	recent, older map[content]*place
	// confirmed has the existing packs that were looked for: nil if they are not there.
	confirmed map[metadb.BlobID]*shipment
}

func (w *writer) newPacker(v *fleet.View, usable func(metadb.Blob, policies.Demand) bool) *packer {
	return &packer{writer: w, view: v, usable: usable, recent: map[content]*place{}, confirmed: map[metadb.BlobID]*shipment{}}
}

// slot returns the memory for the next file.
func (p *packer) slot(demand policies.Demand, length int64) []byte {
	if p.pack != nil && (demand != p.demand || !p.pack.Fits(length)) {
		p.seal()
	}
	if p.pack == nil {
		p.pack, p.demand, p.allowed = blob.NewPack(demand.Rule), demand, p.view.Need(demand).Allowed
	}
	return p.pack.Slot(length)
}

// add keeps what was written to the last slot.
func (p *packer) add(hash blob.Hash, length int64) *place {
	key := content{hash, p.allowed}
	at := p.recent[key]
	if at == nil {
		at = p.older[key]
	}
	if at == nil {
		at = &place{length: length}
		p.recent[key] = at
		p.pack.Add(hash, length)
	}
	return at
}

// forget drops the content of the commit before last, which the catalog has now.
func (p *packer) forget() { p.older, p.recent = p.recent, map[content]*place{} }

// seal sends the open pack on its way, without what the stores have already.
func (p *packer) seal() {
	if p.pack == nil {
		return
	}
	pack := p.pack
	p.pack = nil
	hashes := make([]blob.Hash, len(pack.Members))
	for i, m := range pack.Members {
		hashes[i] = m.Hash
	}
	existing := p.existing(p.demand, hashes)
	for hash, at := range existing {
		*p.recent[content{hash, p.allowed}] = at
	}
	buffer := pack.Seal(func(hash blob.Hash) bool { return existing[hash].ship == nil })
	if buffer == nil {
		return
	}
	s := newShipment(p.demand)
	s.packed = true
	for _, m := range pack.Members {
		*p.recent[content{m.Hash, p.allowed}] = place{ship: s, offset: m.Offset, length: m.Length}
	}
	p.dispatch(s, buffer, blob.Sum, nil)
}

// existing finds content in packs whose copies are confirmed to be there. If
// the catalog cannot be read it finds none, and the commit reports that.
func (p *packer) existing(demand policies.Demand, hashes []blob.Hash) map[blob.Hash]place {
	var records []metadb.Record
	var packs map[blob.Hash]metadb.Blob
	if p.DB.View(p.ctx, func(r *metadb.Reader) {
		records = r.Packed(hashes)
		packs = r.Locate(records)
	}) != nil || len(records) == 0 {
		return nil
	}
	wanted, found := map[blob.Hash]bool{}, map[blob.Hash]place{}
	for _, hash := range hashes {
		wanted[hash] = true
	}
	allowed := p.view.Need(demand).Allowed
	for _, f := range records {
		x := f.Extents[0]
		if b := packs[x.Blob]; wanted[f.SHA256] && p.view.Permitted(b.Holding) == allowed && p.usable(b, demand) {
			if s := p.confirm(b); s != nil {
				found[f.SHA256] = place{ship: s, offset: x.Offset, length: x.Length}
				delete(wanted, f.SHA256)
			}
		}
	}
	return found
}

func (p *packer) confirm(b metadb.Blob) *shipment {
	if s, asked := p.confirmed[b.ID]; asked {
		return s
	}
	p.hold(b.Hash)
	p.confirmed[b.ID] = nil
	var v *fleet.View
	// gc may have deleted it before it was locked.
	if p.DB.View(p.ctx, func(r *metadb.Reader) {
		v = p.Fleet.ViewIn(r)
		b, _ = r.Blob(b.ID)
	}) != nil {
		return nil
	}
	if good, err := p.Confirm(p.ctx, v, b, b.Good.Intersect(v.Reachable), Exists); err == nil && !good.Empty() {
		p.confirmed[b.ID] = arrived(b)
		p.owe(b)
	}
	return p.confirmed[b.ID]
}
