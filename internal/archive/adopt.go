package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/desk"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/policies"
)

// adoption is a put whose bytes a node holds. The node cuts and hashes them, and
// writes a blob only after the catalog has recorded the intent.
type adoption struct {
	node  desk.Remote
	store policies.StoreID
	// rules allowed the store when the put began.
	rules []string
	// segments belong to the large file that is being read.
	segments []*place
	// turns bounds the lots in hand.
	turns chan struct{}
}

// storeOf finds the store in which a node keeps plain blobs.
func storeOf(v *fleet.View, node string) (fleet.Member, error) {
	i := slices.IndexFunc(v.Members, func(m fleet.Member) bool { return node != "" && m.Config.Node == node })
	switch {
	case i < 0:
		return fleet.Member{}, fmt.Errorf("node %.64q serves no store of this archive", node)
	case v.Members[i].Config.KeyFile != "":
		return fleet.Member{}, fmt.Errorf("the store of node %s is encrypted by the control host", node)
	case v.Members[i].Link == nil || !v.InService().Has(v.Members[i].ID):
		state, _ := v.State(v.Members[i])
		return fleet.Member{}, fmt.Errorf("the store of node %s is %s", node, state)
	}
	return v.Members[i], nil
}

// AdoptFiles is Put, for the files that a client sends to its node.
func (a *Archive) AdoptFiles(ctx context.Context, opts client.PutOptions, node desk.Remote, progress client.ProgressFunc) (client.PutReply, error) {
	v, err := a.Fleet.View(ctx)
	if err = cmp.Or(err, opts.Meta.Validate()); err != nil {
		return client.PutReply{}, err
	}
	m, err := storeOf(v, node.Node)
	if err != nil {
		return client.PutReply{}, err
	}
	d := &adoption{node: node, store: m.ID, turns: make(chan struct{}, workBlobs)}
	names := []string{policies.DefaultRule}
	for _, rule := range v.Rules {
		names = append(names, rule.Name)
	}
	d.rules = slices.DeleteFunc(names, func(rule string) bool { return !v.Need(policies.Demand{Rule: rule}).Allowed.Has(m.ID) })
	if err := node.Open(ctx, d.rules); err != nil {
		return client.PutReply{}, err
	}
	defer node.Close(ctx) //nolint:errcheck // the node also ends a visit when its client leaves
	return a.put(ctx, opts, func(p *put) error { return d.next(ctx, p) }, progress, nil)
}

// next takes in one lot.
func (d *adoption) next(ctx context.Context, p *put) error {
	lot, err := d.node.Next(ctx)
	if err == nil {
		err = p.followReload()
	}
	if err != nil {
		return err
	}
	if lot.ID != 0 || lot.Large != nil || len(lot.Small) > 0 {
		if !slices.Contains(d.rules, lot.Rule) || lot.Segment < 0 || lot.Segment > blob.TargetSize {
			return fmt.Errorf("node %s offered what it was not asked for; see its log", d.node.Node)
		}
		if err := checkCopies(p.view, lot.Rule, p.Copies); err != nil {
			return err
		}
	}
	demand := policies.Demand{Rule: lot.Rule, Copies: p.Copies}
	p.filling.Lock()
	defer p.filling.Unlock()
	switch {
	case lot.Segment > 0:
		at := &place{ship: newShipment(demand), length: lot.Segment}
		d.segments = append(d.segments, at)
		d.dispatch(p, at.ship, lot.ID, map[blob.Hash]*place{{}: at})
	case lot.Large != nil:
		d.addLarge(p, lot)
	default:
		d.addSmall(p, lot, demand)
	}
	if lot.Last {
		return io.EOF
	}
	return nil
}

// admit returns nil for a file that is left out.
func (p *put) admit(f desk.File, rule string) *incoming {
	_, below := f.Path.Below(p.Root)
	cause := errors.Join(journal.CheckInfo(f.FileInfo), p.blockage(rule))
	switch {
	case f.Abandon:
	case cause != nil:
		p.fail(f.Path, cause.Error())
	case !below:
		p.fail(f.Path, fmt.Sprintf("it does not lie inside %q", p.Root))
	case ruleOf(p.view.Rules, f.Path, f.Kind) != rule:
		p.fail(f.Path, "its rule has changed since it was offered; put it again")
	default:
		f.MTime = f.MTime.UTC()
		return &incoming{FileInfo: f.FileInfo, rule: rule, reread: f.Reread}
	}
	return nil
}

func (d *adoption) addLarge(p *put, lot desk.Lot) {
	segments := d.segments
	d.segments = nil
	f := p.admit(*lot.Large, lot.Rule)
	if f == nil {
		return
	}
	left := f.Size
	for _, at := range segments {
		left -= at.length
	}
	if f.places = segments; left == 0 {
		p.batch = append(p.batch, f)
	} else {
		p.fail(f.Path, "its segments do not add up to its size; put it again")
	}
}

// addSmall has the node leave out of its pack what is refused, and what the stores have already.
func (d *adoption) addSmall(p *put, lot desk.Lot, demand policies.Demand) {
	allowed, fresh := p.view.Need(demand).Allowed, map[blob.Hash]*place{}
	s := newShipment(demand)
	s.packed = true
	for _, offered := range lot.Small {
		f := p.admit(offered, lot.Rule)
		if f == nil {
			continue
		}
		if f.Size > 0 {
			key := content{f.SHA256, allowed}
			at := cmp.Or(p.recent[key], p.older[key])
			if at == nil {
				at = &place{ship: s, length: f.Size}
				p.recent[key], fresh[f.SHA256] = at, at
			}
			f.places = []*place{at}
		}
		p.batch = append(p.batch, f)
	}
	for hash, at := range p.existing(demand, slices.Collect(maps.Keys(fresh))) {
		*fresh[hash] = at
		delete(fresh, hash)
	}
	if lot.ID != 0 || len(fresh) > 0 {
		d.dispatch(p, s, lot.ID, fresh)
	}
}
