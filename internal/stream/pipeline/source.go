package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/stage"
)

var (
	errRangeEnded = errors.New("the range has ended")
	errSpellEnded = errors.New("the trigger's time is up")
	errTriggered  = errors.New("the trigger has fired")
)

// source is the flow of the pipeline's stream or collection.
func (r *run) source(ctx context.Context, from mark, emit emitFunc) error {
	if r.Spec.Source.Stream != "" {
		return r.triggered(ctx, from, emit)
	}
	for ; from.Part < len(r.Streams)+len(r.Files); from = (mark{Part: from.Part + 1}) {
		var err error
		if len(r.Files) > 0 {
			err = r.file(ctx, from, emit)
		} else {
			err = r.stream(ctx, from, r.Spec.Source.View, emit)
		}
		if err == nil {
			err = emit([]entry{{Item: stage.Item{Landmark: true}, tick: true, after: mark{Part: from.Part + 1}}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// triggered is the flow of one stream. With a trigger, it turns between looking for the condition and letting records in.
func (r *run) triggered(ctx context.Context, at mark, emit emitFunc) error {
	trigger := r.Spec.Trigger
	for {
		if trigger != nil && at.Until.IsZero() {
			err := r.subscribe(ctx, at, client.View{Where: trigger.When}, nil, func(d *client.StreamDelivery, records []client.Record) error {
				if len(records) == 0 {
					return emit([]entry{{tick: true, after: mark{At: d.Next}}})
				}
				const forGood = 200 * 365 * 24 * time.Hour
				at = mark{At: client.Cursor{Stream: d.Next.Stream, Position: records[0].Position}, Until: records[0].Time.Add(cmp.Or(time.Duration(trigger.For), forGood))}
				return errTriggered
			})
			if !errors.Is(err, errTriggered) {
				return err
			}
		}
		err := r.stream(ctx, at, r.Spec.Source.View, emit)
		if !errors.Is(err, errSpellEnded) {
			return err
		}
		// A view may have passed over the first records after the spell, which can fire the trigger again.
		next, err := r.locate(ctx, r.Streams[0].Name, at.Until)
		if at = (mark{At: next}); err == nil {
			err = emit([]entry{{Item: stage.Item{Landmark: true}, tick: true, after: at}})
		}
		if err != nil {
			return err
		}
	}
}

// locate returns the place of the first record that is not older than t.
func (r *run) locate(ctx context.Context, name client.Path, t time.Time) (at client.Cursor, err error) {
	err = r.svc.Subscribe(ctx, client.SubscribeRequest{Name: name, From: client.Start{Kind: client.FromTime, Time: t}}, func(d client.StreamDelivery) error {
		at = d.Next
		return errRangeEnded
	})
	if errors.Is(err, errRangeEnded) {
		err = nil
	}
	return at, err
}

func (r *run) stream(ctx context.Context, at mark, view client.View, emit emitFunc) error {
	name, whole := r.Streams[at.Part].Name, r.Spec.Source.Stream == ""
	return r.subscribe(ctx, at, view, r.Spec.Quality, func(d *client.StreamDelivery, records []client.Record) (err error) {
		if d.Notice != "" {
			r.log.note("source", d.Notice)
		}
		entries := make([]entry, 0, max(len(records), 1))
		for _, record := range records {
			e := entry{Item: stage.Item{Name: record.Name, Data: record.Data, Landmark: record.Landmark}, after: at, reduced: record.Reduced, from: name, position: record.Position}
			if e.after.At = d.After(record); whole {
				e.Name, e.Landmark = string(name), false
			}
			if record.File != nil && len(record.Data) == 0 && !record.Reduced {
				if e.Large, err = r.load(ctx, *record.File); err != nil {
					return err
				}
			}
			entries = append(entries, e)
		}
		if len(entries) == 0 {
			entries = append(entries, entry{tick: true, after: mark{Part: at.Part, At: d.Next, Until: at.Until}})
		}
		if err := emit(entries); err != nil || r.Spec.Quality == nil {
			return err
		}
		// The subscription would tell of these only in a next delivery, which a range may not have.
		for _, record := range records {
			if time.Since(record.Time) > time.Duration(r.Spec.Quality.Latency) {
				r.cost.add(client.PipelineCost{Late: 1})
			}
		}
		return nil
	})
}

// checkKept fails if a stream's live log has lost records before a cursor, whose places others may have taken.
func (r *run) checkKept(ctx context.Context, name client.Path, at client.Cursor) error {
	s, _, err := findStream(ctx, r.svc, name)
	if i := slices.IndexFunc(s.Earlier, func(e client.Cursor) bool { return e.Stream == at.Stream }); i >= 0 && !s.Continues(at) {
		return fmt.Errorf("the source %q has lost its records from position %d on, and the pipeline had counted on those before %d, so it cannot carry on; "+
			"start one with another name and output", name, s.Earlier[i].Position, at.Position)
	}
	return err
}

// subscribe reads a Range from a mark on, and returns errSpellEnded at the mark's Until.
// take gets no records only when the delivery's Next is a place to resume from.
func (r *run) subscribe(ctx context.Context, at mark, view client.View, q *client.Quality, take func(*client.StreamDelivery, []client.Record) error) error {
	part := r.Streams[at.Part]
	req := client.SubscribeRequest{Name: part.Name, Resume: new(cmp.Or(at.At, part.From)), View: view, Quality: q}
	if at.At.Stream == "" && !part.Since.IsZero() {
		req.Resume, req.From = nil, client.Start{Kind: client.FromTime, Time: part.Since}
	}
	beyond := func(position int64, t time.Time) error {
		switch to := part.To; {
		case to != nil && (to.Kind == client.FromPosition && position >= to.Position || to.Kind == client.FromTime && !t.Before(to.Time)):
			return errRangeEnded
		case !at.Until.IsZero() && !t.Before(at.Until):
			return errSpellEnded
		}
		return nil
	}
	deliver := func(d client.StreamDelivery) (end error) {
		var records []client.Record
		for record := range d.Batch.Records() {
			if end = beyond(record.Position, record.Time); end != nil {
				break
			}
			if !record.Time.Before(part.Since) || view.Window > 0 {
				records = append(records, record)
			}
		}
		if end == nil {
			end = beyond(d.Next.Position, d.Settled)
		}
		if to := part.To; to != nil && to.Kind == client.FromPosition && req.Resume != nil {
			d.Dropped = min(d.Dropped, max(to.Position-req.Resume.Position-int64(len(records)), 0))
		}
		r.cost.add(client.PipelineCost{Dropped: d.Dropped})
		if req.Resume = &d.Next; len(records) > 0 || end == nil {
			return cmp.Or(take(&d, records), end)
		}
		return end
	}
	broken := false
	err := r.persist(ctx, func() error {
		needed := *cmp.Or(req.Resume, &part.From)
		if r.Spec.Source.Stream == "" { // a collection is as it was at the start
			needed = client.Cursor{Stream: part.From.Stream, Position: part.To.Position}
		}
		if err := r.checkKept(ctx, part.Name, needed); err != nil {
			return err
		}
		var ours error
		err := r.svc.Subscribe(ctx, req, func(d client.StreamDelivery) error {
			if d.Batch.Count > 0 && broken {
				broken = false
				r.waiting.Store(nil)
			}
			ours = deliver(d)
			return ours
		})
		broken = true
		return cmp.Or(ours, outageIfFailed(err))
	})
	if errors.Is(err, errRangeEnded) {
		return nil
	}
	return err
}

// hopeless reports whether a part of a file has no copy that waiting could bring back.
func hopeless(part client.Location) bool {
	return !slices.ContainsFunc(part.Stores, func(c client.CopyInfo) bool { return c.State == "good" || c.State == "unreachable" })
}

// fetch waits for a file whose stores are away.
func (r *run) fetch(ctx context.Context, pin client.Pin) (item stage.Item, err error) {
	err = r.persist(ctx, func() error {
		if item, err = fetch(ctx, r.svc, r.scratch, pin); !errors.As(err, new(client.LostError)) {
			return err
		}
		err = fmt.Errorf("%q cannot be read now; see `gemsctl status`", pin.Path)
		if found, whereErr := r.svc.Where(ctx, client.WhereRequest{ID: pin.ID}); whereErr != nil || slices.ContainsFunc(found.Extents, hopeless) {
			return fmt.Errorf("%w, and then resume the pipeline", err)
		}
		return outage{err}
	})
	return item, err
}

// load reads a record that is too large to be delivered.
func (r *run) load(ctx context.Context, file client.RecordFile) (*io.SectionReader, error) {
	found, err := r.svc.Where(ctx, client.WhereRequest{Path: file.Path})
	if err != nil || found.SHA256 != file.SHA256 {
		return nil, cmp.Or(err, fmt.Errorf("%q is no longer the file that was published; put that back", file.Path))
	}
	item, err := r.fetch(ctx, client.Pin{ID: found.ID, Path: file.Path, Size: file.Size})
	return item.Open(), err
}

// itemName is a file's path below the folder that the pipeline names.
func (r *Record) itemName(file client.Path) string {
	for _, folder := range r.Spec.Source.Files {
		if below, ok := file.Below(folder); ok {
			return cmp.Or(string(below), file.Base())
		}
	}
	return string(file)
}

// file is the flow of one file of a collection: an item, or its lines.
func (r *run) file(ctx context.Context, from mark, emit emitFunc) error {
	pin := r.Files[from.Part]
	item, err := r.fetch(ctx, pin)
	if err != nil {
		return err
	}
	item.Name, item.Landmark = r.itemName(pin.Path), true
	if r.Format == client.FormatBytes {
		return emit([]entry{{Item: item, after: mark{Part: from.Part + 1}, from: pin.Path}})
	}
	var count int64
	lines, end := stage.Lines(item.Name, r.Format, func(items []stage.Item) error {
		var entries []entry
		for _, line := range items {
			if count++; count > from.Done.Count {
				entries = append(entries, entry{Item: line, after: mark{Part: from.Part, Done: tally{Count: count}}, from: pin.Path, position: count - 1})
			}
		}
		return emit(entries)
	})
	if _, err = io.Copy(lines, item.Open()); err == nil {
		err = end()
	}
	if failure, ok := errors.AsType[*stage.Failure](err); ok && failure.Stage == "source" {
		return fmt.Errorf("read %q: %s", pin.Path, failure.Reason)
	}
	return err
}

func fetch(ctx context.Context, svc client.Service, scratch stage.Scratch, pin client.Pin) (item stage.Item, err error) {
	if pin.Size > stage.InMemory {
		file, err := scratch.File()
		if err != nil {
			return item, err
		}
		item.Large = io.NewSectionReader(file, 0, pin.Size)
		return item, client.FetchFile(ctx, svc.Fetch, pin.ID, file.WriteAt)
	}
	if item.Data = make([]byte, pin.Size); pin.Size == 0 {
		return item, nil
	}
	return item, client.FetchBytes(ctx, svc.Fetch, pin.ID, item.Data)
}
