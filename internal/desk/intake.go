package desk

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/wire"
)

const (
	// lotFiles bounds the files of a lot, and maxFrame what a client says of one.
	lotFiles = 4096
	maxFrame = 16 << 10
)

// intake cuts a client's files into lots.
type intake struct {
	*visit
	in *wire.Reader
	// small is the lot that is being filled, and packed the content of its pack.
	small  Lot
	pack   *blob.Pack
	packed map[blob.Hash]bool
}

func newIntake(v *visit, from io.Reader) *intake {
	return &intake{visit: v, in: wire.NewReader(from), packed: map[blob.Hash]bool{}}
}

// run reads the client's stream to its end.
func (t *intake) run() error {
	for {
		kind, err := t.in.Next()
		switch {
		case err != nil:
			return err
		case kind == wire.KindEnd:
			t.small.Last = true
			return t.flush()
		case kind != wire.KindRequest:
			return wire.Unexpected(kind)
		}
		var rule string
		if err := t.in.Decode(&rule, maxFrame); err != nil {
			return err
		}
		if !slices.Contains(*t.rules.Load(), rule) {
			return fmt.Errorf("rule %.100q does not allow this node's store", rule)
		}
		if rule != t.small.Rule {
			err = t.flush()
		}
		for t.small.Rule = rule; err == nil; {
			err = t.file()
		}
		if err != io.EOF { //nolint:errorlint // only the run's own end is a clean one
			return err
		}
	}
}

func (t *intake) offer(l Lot) error {
	select {
	case t.ready <- l:
		return nil
	case <-t.ctx.Done():
		return errNoVisit
	}
}

// flush offers the small files so far.
func (t *intake) flush() error {
	l := t.small
	t.small, t.pack = Lot{Rule: l.Rule}, nil
	clear(t.packed)
	if l.ID == 0 && len(l.Small) == 0 && !l.Last {
		return nil
	}
	return t.offer(l)
}

// file reads one file, or returns io.EOF at the end of a rule's run.
func (t *intake) file() error {
	var f File
	kind, err := t.in.Next()
	switch {
	case err != nil:
		return err
	case kind == wire.KindEnd:
		return io.EOF
	case kind != wire.KindFile:
		return wire.Unexpected(kind)
	}
	if err := t.in.Decode(&f.FileInfo, maxFrame); err != nil {
		return err
	}
	if f.SHA256 = (blob.Hash{}); f.Size < 0 || f.Size > client.MaxFileSize {
		return fmt.Errorf("%w: a file has %d bytes", wire.ErrMalformed, f.Size)
	}
	if f.Size >= blob.PackBelow {
		return t.large(&f)
	}
	data, err := t.slot(f.Size)
	if err != nil {
		return err
	}
	from := &content{in: t.in}
	n, _ := io.ReadFull(from, data)
	if err := t.finish(&f, from, int64(n)); err != nil || f.Abandon {
		return err
	}
	if f.Kind == client.KindFile {
		f.SHA256 = blob.Sum(data)
	}
	if f.Size > 0 && !t.packed[f.SHA256] {
		t.packed[f.SHA256] = true
		t.pack.Add(f.SHA256, f.Size)
	}
	t.small.Small = append(t.small.Small, f)
	return nil
}

// slot returns the memory for a small file.
func (t *intake) slot(length int64) ([]byte, error) {
	if len(t.small.Small) == lotFiles || t.pack != nil && !t.pack.Fits(length) {
		if err := t.flush(); err != nil {
			return nil, err
		}
	}
	if length == 0 {
		return nil, nil
	}
	if t.pack == nil {
		release, err := t.reserve()
		if err != nil {
			return nil, err
		}
		t.pack = blob.NewPack(t.small.Rule)
		t.small.ID = t.add(&lot{pack: t.pack, release: release})
	}
	return t.pack.Slot(length), nil
}

func (t *intake) large(f *File) error {
	from, whole := &content{in: t.in}, sha256.New()
	var read int64
	for read < f.Size {
		release, err := t.reserve()
		if err != nil {
			return err
		}
		l := &lot{buffer: blob.NewBuffer(int(min(f.Size-read, blob.TargetSize))), release: release}
		n, err := io.ReadFull(io.TeeReader(from, whole), l.buffer.Data)
		if read += int64(n); err != nil {
			l.free()
			break
		}
		if err := t.offer(Lot{ID: t.add(l), Rule: t.small.Rule, Segment: int64(n)}); err != nil {
			return err
		}
	}
	if err := t.finish(f, from, read); err != nil {
		return err
	}
	f.SHA256 = blob.Hash(whole.Sum(nil))
	return t.offer(Lot{Rule: t.small.Rule, Large: f})
}

// finish reads a file's trailer. Only one that is abandoned may have come short.
func (t *intake) finish(f *File, from *content, read int64) error {
	if n, err := from.Read(make([]byte, 1)); n > 0 || from.next != wire.KindTrailer {
		return fmt.Errorf("%w: a file does not end where it should (%v)", wire.ErrMalformed, err)
	}
	if err := t.in.Decode(&f.Trailer, maxFrame); err != nil {
		return err
	}
	if read != f.Size && !f.Abandon {
		return fmt.Errorf("%w: a file ended early", wire.ErrMalformed)
	}
	return nil
}
