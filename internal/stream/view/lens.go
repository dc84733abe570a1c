package view

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream"
)

// Limits of a view.
const (
	maxFields = 256
	minPeriod = client.Duration(time.Millisecond)
	maxPeriod = client.Duration(366 * 24 * time.Hour)
)

// chunkBytes is the size from which a chunk takes no more records.
const chunkBytes = 1 << 20

var errTooManyFields = client.Errorf(client.CodeUsage, "a view may name %d fields and aggregates; choose fewer", maxFields)

// chunk is what a view makes of the records between two cursors.
type chunk struct {
	from, next client.Cursor
	batch      client.Batch
}

// lens applies a view. What it makes depends only on the records and the cursor
// at which it began, not on the host, the clock or how the records were batched.
type lens struct {
	view   client.View
	fields *Fields
	where  condition
	chosen []chosenField
	window *window

	src  stream.Source
	emit func(chunk) error
	// making is the chunk that has not been emitted yet.
	making chunk
	// seen is the position of the next record.
	seen int64
	// resting is when the sampled period ends.
	resting time.Time
	object  []byte
}

type chosenField struct {
	*slot
	key []byte
}

// Check refuses a view that cannot be served.
func Check(v client.View) error {
	_, err := newLens(v, client.FormatJSON)
	return err
}

func checkShape(v client.View) error {
	isPeriod := func(d client.Duration) bool { return d == 0 || minPeriod <= d && d <= maxPeriod }
	switch {
	case !isPeriod(v.Every) || !isPeriod(v.Window):
		return client.Errorf(client.CodeUsage, "the period of a sample or a window lies between 1ms and 366d")
	case len(v.Fields)+len(v.Aggregates) > maxFields:
		return errTooManyFields
	case v.Window == 0 && (len(v.Aggregates) > 0 || v.Having != ""):
		return client.Errorf(client.CodeUsage, "aggregates are taken over a window; give its length, as in --window 1m")
	case v.Window > 0 && (len(v.Fields) > 0 || v.Every > 0):
		return client.Errorf(client.CodeUsage, "a window replaces the records, so it cannot be combined with chosen fields or sampling; use an aggregate such as first(T)")
	}
	for _, name := range slices.Concat(v.Fields, v.Aggregates) {
		if strings.TrimSpace(name) == "" || len(name) > 2*client.MaxKeyLength {
			return client.Errorf(client.CodeUsage, "the field %.40q is empty or too long; write a list such as T,sensor.id", name)
		}
	}
	return nil
}

func newLens(v client.View, format client.StreamFormat) (l *lens, err error) {
	if err := checkShape(v); err != nil {
		return nil, err
	}
	l = &lens{view: v, fields: NewFields(format)}
	if l.where, err = l.fields.condition(v.Where); err != nil {
		return nil, err
	}
	for i, name := range v.Fields {
		if !slices.Contains(v.Fields[:i], name) {
			l.chosen = append(l.chosen, chosenField{l.fields.want(name), appendIfSet(nil, name)})
		}
	}
	if v.Window > 0 {
		l.window, err = newWindow(v, l.fields)
	}
	return l, err
}

// FormatOf is the format of what a view makes of a stream.
func FormatOf(v client.View, source client.StreamFormat) client.StreamFormat {
	if v.Window > 0 || len(v.Fields) > 0 {
		return client.FormatJSON
	}
	return source
}

func (l *lens) begin(src stream.Source, at client.Cursor, emit func(chunk) error) {
	l.src, l.emit, l.making, l.seen = src, emit, chunk{from: at, next: at}, at.Position
	if !at.Sampled.IsZero() {
		l.resting = periodEnd(at.Sampled, l.view.Every)
	}
}

// take applies the view to the records of a batch that lie before a position.
func (l *lens) take(ctx context.Context, batch client.Batch, until int64) error {
	if l.isPlain() && batch.End() <= until && len(batch.Packed) <= 2*chunkBytes && !hasFiles(&batch) {
		l.making.batch, l.seen = batch, batch.End()
		return l.flush()
	}
	for r := range batch.Records() {
		if r.Position >= until {
			break
		}
		if err := l.apply(ctx, r); err != nil {
			_ = l.flush() // it fails only if nobody reads any more
			return err
		}
		if l.seen = r.Position + 1; r.File != nil || len(l.making.batch.Packed) >= chunkBytes {
			if err := l.flush(); err != nil {
				return err
			}
		}
	}
	return l.flush()
}

func (l *lens) isPlain() bool {
	return l.where.expr == nil && l.chosen == nil && l.window == nil && l.view.Every == 0
}

func hasFiles(batch *client.Batch) bool {
	for r := range batch.Records() {
		if r.File != nil {
			return true
		}
	}
	return false
}

func (l *lens) apply(ctx context.Context, r client.Record) (err error) {
	if l.window != nil && l.window.isOverAt(r.Time) {
		l.closeWindow()
	}
	if l.view.Every > 0 && r.Time.Before(l.resting) {
		return nil
	}
	if l.fields.needsData {
		if r.Data, err = l.load(ctx, &r); err != nil {
			return err
		}
	}
	l.fields.Of(r)
	switch {
	case !l.where.holds():
		return nil
	case l.window != nil:
		if !l.window.open {
			l.making.next.Position = r.Position
		}
		l.window.add(&r, l.fields)
		return nil
	case l.chosen != nil:
		r.Data, r.File = l.choose(), nil
		if len(r.Data) > client.MaxLoaded {
			return client.Errorf(client.CodeUsage, "the fields chosen of record %d are larger than a record may be; choose fewer", r.Position)
		}
	default:
		if r.Data, err = l.load(ctx, &r); err != nil {
			return err
		}
	}
	if l.view.Every > 0 {
		l.making.next.Sampled, l.resting = r.Time, periodEnd(r.Time, l.view.Every)
	}
	l.making.batch.Append(r)
	return nil
}

func (l *lens) load(ctx context.Context, r *client.Record) ([]byte, error) {
	if r.File == nil || len(r.Data) > 0 || r.File.Size > client.MaxLoaded {
		return r.Data, nil
	}
	data, err := l.src.Load(ctx, *r.File)
	if err != nil {
		return nil, fmt.Errorf("read record %d, which --from %d would pass over: %w", r.Position, r.Position+1, err)
	}
	return data, nil
}

func (l *lens) choose() []byte {
	l.object = append(l.object[:0], '{')
	for _, field := range l.chosen {
		if value := l.fields.json(field.slot); len(value) > 0 {
			l.object = appendMember(l.object, field.key, value)
		}
	}
	l.object = append(l.object, '}')
	return l.object
}

func (l *lens) closeWindow() {
	if r, wanted := l.window.close(); wanted {
		l.making.batch.Append(r)
	}
}

// settle closes a window to which the stream will add nothing.
func (l *lens) settle(position int64, at time.Time) error {
	if l.seen >= position && l.window.isOverAt(at) {
		l.closeWindow()
	}
	return l.flush()
}

// finish is for the end of the records.
func (l *lens) finish() error {
	if l.window != nil && l.window.open {
		l.closeWindow()
	}
	return l.flush()
}

// flush emits what has been made. The cursor stays at the first record of an open window,
// so that whoever continues from it gathers the window again.
func (l *lens) flush() error {
	if l.window == nil || !l.window.open {
		l.making.next.Position = l.seen
	}
	made := l.making
	if made.next.Position == made.from.Position {
		return nil
	}
	l.making = chunk{from: made.next, next: made.next}
	return l.emit(made)
}
