package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// ledger is what a put has committed and what it has had to leave out.
type ledger struct {
	counting sync.Mutex
	reply    client.PutReply
	// blocked has the rules whose stores take nothing, and stopped what ended the put.
	blocked map[string]error
	stopped error
	// stored counts the committed files by what their safety depends on.
	stored map[gradeKey]int64
}

func (l *ledger) fail(path client.Path, reason string) {
	l.counting.Lock()
	defer l.counting.Unlock()
	if len(l.reply.Failed) < client.MaxBatch {
		l.reply.Failed = append(l.reply.Failed, client.FileError{Path: path, Reason: reason})
	}
}

func (l *ledger) stop(cause error) {
	l.counting.Lock()
	defer l.counting.Unlock()
	l.stopped = cmp.Or(l.stopped, cause)
}

func (l *ledger) going() bool {
	l.counting.Lock()
	defer l.counting.Unlock()
	return l.stopped == nil
}

func (l *ledger) blockage(rule string) error {
	l.counting.Lock()
	defer l.counting.Unlock()
	return l.blocked[rule]
}

// block fails a file that no store took, and the later files of its rule. If
// the rule may use every store, nothing else can be stored either.
func (p *put) block(f *incoming, cause error) {
	if errors.Is(cause, context.Canceled) {
		cause = errors.New("the put was interrupted; run it again to continue")
	}
	p.fail(f.Path, cause.Error())
	if p.view.Need(policies.Demand{Rule: f.rule}).Allowed == p.view.Trusted() || Fatal(p.ctx, cause) {
		p.stop(cause)
	}
	p.counting.Lock()
	defer p.counting.Unlock()
	p.blocked[f.rule] = cause
}

// commitBatch waits until the files' bytes are safe, and commits the files.
func (p *put) commitBatch(batch []*incoming) error {
	records, blobs := make([]metadb.Record, 0, len(batch)), make([]metadb.BlobID, 0, len(batch))
	for _, f := range batch {
		record, err := f.record()
		switch {
		case err != nil:
			p.block(f, err)
		case !f.reread.IsZero() && f.reread != f.SHA256:
			p.fail(f.Path, client.ChangedWhileRead)
		default:
			records, blobs = append(records, record), append(blobs, 0)
			for _, at := range f.places {
				blobs[len(blobs)-1] = at.ship.blob.ID
				if at.ship.demand.Rule != f.rule {
					p.owe(at.ship.blob)
				}
			}
		}
	}
	if p.depositing {
		p.deposited, records = append(p.deposited, records...), nil
	}
	if len(records) == 0 {
		// Segments of a file that is still being read are worth recording too.
		return p.update(func(*metadb.Tx) {})
	}
	return p.exclusively(p.ctx, func() error { return p.name(records, blobs) })
}

func (f *incoming) record() (metadb.Record, error) {
	extents := make([]journal.Extent, len(f.places))
	for i, at := range f.places {
		var err error
		if extents[i], err = at.extent(); err != nil {
			return metadb.Record{}, err
		}
	}
	if f.hashed != nil {
		<-f.hashed
	}
	return metadb.Record{File: journal.File{FileInfo: f.FileInfo, Extents: extents}, Rule: f.rule}, nil
}

// name gives records their paths. Another command may have taken one since it was offered.
func (p *put) name(records []metadb.Record, blobs []metadb.BlobID) error {
	var n names
	var v *fleet.View
	var last client.FileID
	if err := p.DB.View(p.ctx, func(r *metadb.Reader) {
		v, last = p.Fleet.ViewIn(r), lastID(r, p.Now())
		n = namesAround(r, len(records), func(i int) *client.FileInfo { return &records[i].FileInfo })
		for i := range records {
			if old := n.live[records[i].Path]; old != nil {
				located := []metadb.Record{*old}
				r.Locate(located)
				*old = located[0]
			}
		}
	}); err != nil {
		return err
	}
	now := p.Now().UTC()
	changes, stored, homeless := make([]metadb.Record, 0, len(records)), map[gradeKey]int64{}, map[string]error{}
	var files, bytes int64
	for i := range records {
		f := &records[i]
		old := n.live[f.Path]
		dropSetID(p.ctx, &f.FileInfo)
		if v.Config != p.view.Config {
			f.Rule = ruleOf(v.Rules, f.Path, f.Kind)
		}
		if _, known := homeless[f.Rule]; !known {
			homeless[f.Rule] = journalBlocked(v, f.Rule)
		}
		if old != nil {
			f.Meta, f.Pinned = p.Meta.Over(old.Meta), old.Pinned
		} else {
			f.Meta = p.Meta.Over(n.inherited(f.Path))
		}
		if reason := p.refusal(n, f, old, homeless[f.Rule]); reason != "" {
			p.fail(f.Path, reason)
			continue
		}
		last++
		f.ID, f.Added, f.Copies = last, now, p.Copies
		if old != nil {
			if f.Copies = cmp.Or(p.Copies, old.Copies); sameContent(&old.FileInfo, &f.FileInfo) {
				f.ID, f.Added, f.Made, f.Floor, f.Sites = old.ID, old.Added, old.Made, old.Floor, old.Sites
			} else {
				old.Shelf, old.Retired = client.Version, now
				changes = append(changes, *old)
			}
		}
		n.take(f)
		changes = append(changes, *f)
		if f.Kind != client.KindFolder {
			key := gradeKey{unit: metadb.Unit(blobs[i]), demand: f.Demand()}
			if len(f.Extents) > 1 {
				key.unit = metadb.Unit(-f.ID)
			}
			stored[key]++
			files, bytes = files+1, bytes+f.Size
		}
	}
	event := client.Event{Action: "added", Path: p.Root, Reason: "put of " + amount(files, bytes)}
	if displaced := len(changes) - len(records); displaced > 0 {
		event.Reason += ", replacing " + humanize.Comma(int64(displaced))
	}
	if err := p.commitAll(changes, event); err != nil {
		return err
	}
	p.counting.Lock()
	defer p.counting.Unlock()
	p.reply.Files, p.reply.Bytes = p.reply.Files+files, p.reply.Bytes+bytes
	if p.reply.Rules == nil {
		p.reply.Rules = map[string]int64{}
	}
	for key, count := range stored {
		p.stored[key] += count
		p.reply.Rules[key.demand.Rule] += count
	}
	return nil
}

func (p *put) refusal(n names, f, old *metadb.Record, homeless error) string {
	switch {
	case homeless != nil:
		return homeless.Error()
	case n.clash(&f.FileInfo) != "":
		return n.clash(&f.FileInfo)
	case len(f.Meta) > client.MaxMetaSize:
		return f.Meta.Validate().Error()
	case old != nil && old.Entry == 0:
		return "it was sent twice"
	case old != nil && !p.Replace && !sameContent(&old.FileInfo, &f.FileInfo):
		return client.OtherContent
	}
	return ""
}

// journalBlocked says why no entry of a rule can be written now, or is nil.
func journalBlocked(v *fleet.View, rule string) error {
	h := policies.Holding{Demands: []policies.Demand{{Rule: rule}}, Journal: true}
	if !v.Permitted(h).Overlaps(v.InService()) {
		return errors.New("no store can record it: " + v.Obstacles(h))
	}
	return nil
}

func amount(files, bytes int64) string {
	return fleet.Count(files, "file", "files") + " (" + humanize.Bytes(uint64(bytes)) + ")"
}

// grade counts the stored files that are below their rule.
func (p *put) grade(r *metadb.Reader) {
	s := p.SurveyIn(r)
	for key, files := range p.stored {
		if grade := s.Grade(r.ShapeOf(key.unit), key.demand); grade.State != client.Healthy {
			p.reply.DegradedFiles += files
			if reason := s.Shortfall(grade, key.demand); !slices.Contains(p.reply.Reasons, reason) {
				p.reply.Reasons = append(p.reply.Reasons, reason)
			}
		}
	}
	slices.Sort(p.reply.Reasons)
}
