package archive

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// Offer says which of a batch of files the archive needs.
func (a *Archive) Offer(ctx context.Context, req client.OfferRequest) (client.OfferReply, error) {
	if err := req.Meta.Validate(); err != nil {
		return client.OfferReply{}, err
	}
	v, err := a.Fleet.View(ctx)
	if err != nil {
		return client.OfferReply{}, err
	}
	o := &offer{Archive: a, OfferRequest: req, view: v, changed: map[client.FileID]client.FileInfo{}, proven: map[blob.Hash]policies.Set{}}
	o.Verdicts = make([]client.Verdict, len(req.Files))
	var blobs map[blob.Hash]metadb.Blob
	if err := a.DB.View(ctx, func(r *metadb.Reader) {
		o.judge(ctx, namesAround(r, len(req.Files), func(i int) *client.FileInfo { return &req.Files[i] }))
		blobs = r.Locate(o.held)
	}); err != nil {
		return o.OfferReply, err
	}
	for _, verdict := range o.Verdicts {
		if err := checkCopies(v, verdict.Rule, req.Copies); err != nil {
			return o.OfferReply, err
		}
	}
	if len(o.held) == 0 {
		return o.OfferReply, nil
	}
	// Only content that is held already needs the stores.
	if o.view, _, err = a.Fleet.Probe(ctx, fleet.Brisk); err != nil {
		return o.OfferReply, err
	}
	short, err := o.confirm(ctx, blobs)
	if err == nil && req.Purpose == client.ToStore && (len(o.changed) > 0 || short && !req.FirstCopy) {
		err = o.store(ctx, blobs)
	}
	if o.WrittenBytes = o.written.Load(); err == nil {
		err = a.DB.View(ctx, o.grade)
	}
	return o.OfferReply, err
}

// checkCopies refuses a count that the rule's stores can never meet.
func checkCopies(v *fleet.View, rule string, copies int) error {
	if copies == 0 {
		return nil
	}
	if allowed := v.Need(policies.Demand{Rule: rule}).Allowed; copies < 0 || copies > allowed.Len() {
		return client.Errorf(client.CodeUsage, "--copies %d can never be met: rule %s allows %s (%s); ask for fewer or add a store",
			copies, rule, fleet.Count(allowed.Len(), "store", "stores"), v.List(allowed))
	}
	if copies > policies.MaxCopies {
		return client.Errorf(client.CodeUsage, "--copies %d is more than the limit of %d; ask for fewer", copies, policies.MaxCopies)
	}
	return nil
}

type offer struct {
	*Archive
	client.OfferRequest
	client.OfferReply
	view    *fleet.View
	written atomic.Int64
	// held has the records of the files that the archive has, and heldAt their
	// places in the request.
	held   []metadb.Record
	heldAt []int
	// changed has the new details of held files whose time, mode or owner differs.
	changed map[client.FileID]client.FileInfo
	// proven has the copies that were found just now.
	proven map[blob.Hash]policies.Set
}

func (o *offer) judge(ctx context.Context, n names) {
	for i := range o.Files {
		f, old := &o.Files[i], n.live[o.Files[i].Path]
		verdict := o.verdict(n, f, old)
		verdict.Rule = ruleOf(o.view.Rules, f.Path, f.Kind)
		if o.Verdicts[i] = verdict; verdict.Action == client.Held && old != nil {
			o.held, o.heldAt = append(o.held, *old), append(o.heldAt, i)
			details := *f
			if f.Mode != old.Mode || f.UID != old.UID || f.GID != old.GID {
				dropSetID(ctx, &details)
			}
			if !sameDetails(old, &details, o.PutOptions) {
				o.changed[old.ID] = details
			}
		}
	}
}

func (o *offer) verdict(n names, f *client.FileInfo, old *metadb.Record) client.Verdict {
	if err := journal.CheckInfo(*f); err != nil {
		return client.Verdict{Action: client.Refused, Reason: err.Error()}
	}
	if reason := n.clash(f); reason != "" {
		return client.Verdict{Action: client.Refused, Reason: reason}
	}
	if old == nil {
		return client.Verdict{Action: client.Send, Reason: "it is not in the archive"}
	}
	same := old.Kind == f.Kind && old.Size == f.Size && old.Target == f.Target
	if same && f.Size > 0 {
		if f.SHA256.IsZero() && (o.Checksum || o.Purpose == client.ToCheck || !old.MTime.Equal(f.MTime)) {
			return client.Verdict{Action: client.NeedHash}
		}
		same = f.SHA256.IsZero() || f.SHA256 == old.SHA256
	}
	if meta := o.Meta.Over(old.Meta); len(meta) > client.MaxMetaSize {
		return client.Verdict{Action: client.Refused, Reason: meta.Validate().Error()}
	}
	switch {
	case same:
		return client.Verdict{Action: client.Held}
	case o.Replace || o.Purpose == client.ToCheck:
		return client.Verdict{Action: client.Send, Reason: "the archive has other content at this path"}
	}
	return client.Verdict{Action: client.Refused, Reason: client.OtherContent}
}

// confirm looks for the held files' copies, and reports whether any blob lacks some.
func (o *offer) confirm(ctx context.Context, blobs map[blob.Hash]metadb.Blob) (short bool, err error) {
	if o.Purpose == client.ToPreview {
		return false, nil
	}
	depth, all := Exists, slices.Collect(maps.Values(blobs))
	if o.Purpose == client.ToCheck {
		depth = RereadFree
	}
	o.proven, err = o.ConfirmAll(ctx, o.view, all, depth)
	for _, b := range all {
		short = short || !o.view.Satisfied(b.Holding, o.proven[b.Hash])
	}
	return short, err
}

// store records changed details, and makes the copies that are lacking.
func (o *offer) store(ctx context.Context, blobs map[blob.Hash]metadb.Blob) error {
	if err := o.Begin(ctx, fleet.Brisk); err != nil {
		return err
	}
	return o.changing(ctx, func(w *writer) error {
		w.firstCopy, w.written = o.FirstCopy, &o.written
		var records []metadb.Record
		if err := o.DB.View(ctx, func(r *metadb.Reader) {
			records = r.Records(slices.Collect(maps.Keys(o.changed)))
			// gc may have moved the files to other packs since they were judged.
			maps.Copy(blobs, r.Locate(records))
		}); err != nil {
			return err
		}
		for _, b := range blobs {
			w.owe(b)
		}
		for i := range records {
			old, f := &records[i], o.changed[records[i].ID]
			old.Mode, old.UID, old.GID, old.MTime, old.Copies = f.Mode, f.UID, f.GID, f.MTime.UTC(), cmp.Or(o.Copies, old.Copies)
			old.Meta = o.Meta.Over(old.Meta)
		}
		return w.commitAll(records, client.Event{})
	})
}

func (o *offer) grade(r *metadb.Reader) {
	s, units := o.SurveyIn(r), map[client.FileID]metadb.Unit{}
	for _, f := range r.Records(slices.Collect(maps.Keys(o.changed))) {
		units[f.ID] = f.Unit
	}
	for i := range o.held {
		f, verdict := &o.held[i], &o.Verdicts[o.heldAt[i]]
		f.Unit = cmp.Or(units[f.ID], f.Unit)
		f.Rule = verdict.Rule
		if o.Purpose == client.ToStore {
			f.Copies = cmp.Or(o.Copies, f.Copies)
		}
		grade := s.GradeOf(r, f)
		verdict.State, verdict.Reason = grade.State, s.Shortfall(grade, f.Demand())
		switch {
		case o.Purpose == client.ToCheck && grade.State == client.Healthy && !o.provenFor(f):
			verdict.State, verdict.Reason = client.Degraded, "some of its copies could not be reread just now; try again"
		case o.Purpose != client.ToCheck && grade.State == client.Unavailable:
			// The user has the very bytes that the archive has lost.
			verdict.Action = client.Send
		}
	}
}

// provenFor reports whether the copies that were just reread meet a file's rule.
func (o *offer) provenFor(f *metadb.Record) bool {
	need := o.view.Need(f.Demand())
	return !slices.ContainsFunc(f.Extents, func(x journal.Extent) bool { return !o.view.Meets(need, o.proven[x.Blob]) })
}
