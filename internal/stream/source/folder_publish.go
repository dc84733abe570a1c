package source

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
)

var errUnfinished = errors.New("the file is not finished")

// publish sends one file, unless that is the content that the stream last got under its name.
// A file that cannot be read is refused, and tried again at the next scan.
func (w *watch) publish(ctx context.Context, a arrival) error {
	if err := w.ledger.makeRoom(ctx, w.out); err != nil {
		return err
	}
	file, err := os.OpenFile(w.path(a.name), os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return w.setAside(a, err)
	}
	defer func() { _ = file.Close() }()
	size, same := a.check(file)
	if !same || w.local && hasWriter(file) {
		return errUnfinished
	}
	record, sum, err := w.load(ctx, a.name, io.NewSectionReader(file, 0, size))
	if _, same := a.check(file); !same {
		return errUnfinished
	}
	if err != nil {
		return w.setAside(a, err)
	}
	version, content, unchanged := w.ledger.next(a.name, sum)
	switch {
	case unchanged:
		return w.out.SendAt(w.out.Sending, w.ledger.add(a.state))
	case w.out.Format == client.FormatBytes:
		return w.out.SendAt(w.out.Sending, w.ledger.add(a.state, version, content), record)
	case size <= client.MaxInline:
		return w.split(ctx, a, version, content, io.NewSectionReader(bytes.NewReader(record.Data), 0, size))
	}
	return w.split(ctx, a, version, content, io.NewSectionReader(file, 0, size))
}

// setAside returns only the errors that are not the file's.
func (w *watch) setAside(a arrival, err error) error {
	if !errors.As(err, new(*fs.PathError)) && !errors.Is(err, client.ErrPayloadUnreadable) {
		return err
	}
	if !errors.Is(err, fs.ErrNotExist) {
		w.refuseOnce(a.name, err)
	}
	return nil
}

// check reports whether the open file is still as the scan saw it.
func (a arrival) check(file *os.File) (size int64, same bool) {
	var stat unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &stat)
	return stat.Size, err == nil && stateOf(a.name, &stat) == a.state
}

// load hashes a file. It keeps a small one, and stores a large one that is to be one record.
func (w *watch) load(ctx context.Context, name client.Path, content *io.SectionReader) (record client.Record, sum client.Hash, err error) {
	record = client.Record{Name: string(name), Landmark: true}
	switch {
	case content.Size() <= client.MaxInline:
		record.Data = make([]byte, content.Size())
		_, err = io.ReadFull(content, record.Data)
		return record, sha256.Sum256(record.Data), err
	case w.out.Format != client.FormatBytes:
		hash := sha256.New()
		_, err = io.Copy(hash, content)
		return record, client.Hash(hash.Sum(nil)), err
	}
	files, err := w.out.Attach(ctx, client.Payload{Name: record.Name, Content: content})
	if err != nil {
		return record, sum, err
	}
	record.File = &files[0]
	return record, record.File.SHA256, nil
}

// split sends a file's lines or JSON records as one span, and goes on where an earlier run stopped in it.
func (w *watch) split(ctx context.Context, a arrival, version, content mark, text *io.SectionReader) error {
	l := w.ledger
	s := &splitter{out: w.out, file: a.name, name: string(a.name)}
	if l.Partial != nil && l.Partial.Content == content {
		s.at = l.Partial.progress
	} else if l.Partial != nil {
		w.out.Notice("The file that an earlier run was publishing has changed or gone; its first %d lines are in the stream.", l.Partial.Lines)
	}
	s.checkpoint = func(at progress) string {
		l.Partial = &partialFile{progress: at, Name: markOf(a.name, nil), Content: content}
		return l.add()
	}
	s.finished = func() string {
		l.Partial = nil
		return l.add(a.state, version, content)
	}
	return s.drain(ctx, text)
}
