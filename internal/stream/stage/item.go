// Package stage runs a user's confined command on the items of a stream: one, a span, or all
// of them. It turns items into the command's input or files, and back. It knows no catalog,
// so gemsd and gemsnode share it.
package stage

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// InMemory is the most bytes of an item, or of a Pile, that are not kept in a scratch file.
const InMemory = 8 << 20

// Item is a record on its way through stages. Nobody changes its bytes.
type Item struct {
	Name string
	Data []byte
	// Large, if set, replaces Data. It is an unlinked file, which goes when the item is collected as garbage.
	Large *io.SectionReader
	// Landmark says that it ends a span.
	Landmark bool
}

// Sink takes the next items. It may keep them.
type Sink func([]Item) error

// Feed yields items until it has no more.
type Feed func(ctx context.Context, yield Sink) error

// Of returns a Feed of these items.
func Of(items ...Item) Feed {
	return func(_ context.Context, yield Sink) error { return yield(items) }
}

// Size counts the item's bytes.
func (i Item) Size() int64 {
	if i.Large != nil {
		return i.Large.Size()
	}
	return int64(len(i.Data))
}

// Open returns a reader of the item's bytes.
func (i Item) Open() *io.SectionReader {
	if i.Large != nil {
		return io.NewSectionReader(i.Large, 0, i.Size())
	}
	return io.NewSectionReader(bytes.NewReader(i.Data), 0, i.Size())
}

// WriteTo implements io.WriterTo.
func (i Item) WriteTo(w io.Writer) (int64, error) {
	if i.Large != nil {
		return io.Copy(w, i.Open())
	}
	n, err := w.Write(i.Data)
	return int64(n), err
}

// Scratch is a private folder for what does not fit in memory.
type Scratch string

// File returns an empty file that has no name.
func (s Scratch) File() (*os.File, error) {
	file, err := os.CreateTemp(string(s), "item")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// Body gathers the bytes of one item.
type Body struct {
	Scratch Scratch
	data    []byte
	file    *os.File
	size    int64
}

func (b *Body) Write(p []byte) (n int, err error) {
	if b.size += int64(len(p)); b.size <= InMemory {
		b.data = append(b.data, p...)
		return len(p), nil
	}
	if b.file == nil {
		if b.file, err = b.Scratch.File(); err != nil {
			return 0, err
		}
		if _, err := b.file.Write(b.data); err != nil {
			return 0, err
		}
		b.data = nil
	}
	return b.file.Write(p)
}

// Item returns what has been written.
func (b *Body) Item(name string) Item {
	if b.file != nil {
		return Item{Name: name, Large: io.NewSectionReader(b.file, 0, b.size)}
	}
	return Item{Name: name, Data: b.data}
}

// Pile holds any number of items in bounded memory. Once filled, it can be read many times.
type Pile struct {
	body   Body
	writer *bufio.Writer
	// Count is the number of items, and Bytes their size.
	Count, Bytes int64
}

// NewPile returns an empty pile.
func NewPile(scratch Scratch) *Pile {
	p := &Pile{body: Body{Scratch: scratch}}
	p.writer = bufio.NewWriter(&p.body)
	return p
}

// Add is a Sink.
func (p *Pile) Add(items []Item) error {
	for _, item := range items {
		p.Count, p.Bytes = p.Count+1, p.Bytes+item.Size()
	}
	return WriteItems(p.writer, items)
}

// Feed is a Feed.
func (p *Pile) Feed(_ context.Context, yield Sink) error {
	if err := p.writer.Flush(); err != nil {
		return err
	}
	for r := bufio.NewReader(p.body.Item("").Open()); ; {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		items, err := ReadItems(r, p.body.Scratch)
		if err == nil {
			err = yield(items)
		}
		if err != nil {
			return err
		}
	}
}

// WriteItems packs items for ReadItems.
func WriteItems(w *bufio.Writer, items []Item) error {
	_, err := w.Write(binary.AppendUvarint(w.AvailableBuffer(), uint64(len(items))))
	for i := 0; i < len(items) && err == nil; i++ {
		item := items[i]
		nameAndLandmark := uint64(len(item.Name)) << 1
		if item.Landmark {
			nameAndLandmark |= 1
		}
		head := binary.AppendUvarint(binary.AppendUvarint(w.AvailableBuffer(), nameAndLandmark), uint64(item.Size()))
		if _, err = w.Write(append(head, item.Name...)); err == nil {
			_, err = item.WriteTo(w)
		}
	}
	return err
}

// Bounds on what another host can make ReadItems hold.
const (
	maxName  = 1 << 16
	maxItems = 1 << 22
)

var errMalformed = errors.New("a stage's items are malformed")

// ReadItems reads what one call of WriteItems wrote.
func ReadItems(r *bufio.Reader, scratch Scratch) (items []Item, err error) {
	number := func(limit uint64) (n uint64) {
		if err == nil {
			n, err = binary.ReadUvarint(r)
		}
		if err == nil && n > limit {
			err = errMalformed
		}
		return n
	}
	for left := number(maxItems); err == nil && left > 0; left-- {
		nameAndLandmark, size := number(maxName<<1), int64(number(1<<62))
		if err != nil {
			break
		}
		name, body := make([]byte, nameAndLandmark>>1), Body{Scratch: scratch}
		if _, err = io.ReadFull(r, name); err == nil && size <= InMemory {
			body.data = make([]byte, size)
			_, err = io.ReadFull(r, body.data)
		} else if err == nil {
			_, err = io.CopyN(&body, r, size)
		}
		item := body.Item(string(name))
		item.Landmark = nameAndLandmark&1 != 0
		items = append(items, item)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return items, err
}
