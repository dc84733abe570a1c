package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

// payloadFolder lies in a stream's folder, and holds its large records.
const payloadFolder = "files"

// ErrPayloadUnreadable means that a Payload could not be read, or changed meanwhile.
var ErrPayloadUnreadable = errors.New("a large record could not be read")

// Payload is the content of a large record.
type Payload struct {
	// Name, if set, ends the name of its file.
	Name    string
	Content *io.SectionReader
}

// Attach stores up to MaxBatch payloads as files in the stream's folder, for records to name as their File.
// Unlike Send, it needs none of them in memory. A file is named by its content, so a repeat adds nothing.
func (p *Publisher) Attach(ctx context.Context, payloads ...Payload) ([]RecordFile, error) {
	files, infos := make([]RecordFile, len(payloads)), make([]FileInfo, len(payloads))
	for i, payload := range payloads {
		file, sum := &files[i], sha256.New()
		file.Size = payload.Content.Size()
		if _, err := io.Copy(sum, payload.reader(ctx)); err != nil {
			return nil, err
		}
		sum.Sum(file.SHA256[:0])
		file.Path = p.req.Name.Join(payloadFolder).Join(payloadName(payload.Name, file.SHA256))
		infos[i] = FileInfo{
			Path: file.Path, Kind: KindFile, Size: file.Size, SHA256: file.SHA256,
			Mode: 0o640, UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), MTime: time.Now(),
		}
	}
	for retry, waited := p.newRetry(), false; ; waited = true {
		err := p.put(ctx, payloads, infos)
		select {
		case <-p.done:
			return nil, p.failure
		default:
		}
		if err == nil && waited {
			p.setWaiting("")
		}
		if err == nil || errors.Is(err, ErrPayloadUnreadable) {
			return files, err
		}
		if err := retry.after(ctx, err); err != nil {
			return nil, err
		}
	}
}

// payloadName keeps the end of a name, where its extension is, and stays short enough for any file system.
func payloadName(name string, sum Hash) Path {
	const longest = 200
	id := hex.EncodeToString(sum[:12])
	if name = Path(name).Base(); name == "" {
		return Path(id)
	}
	name = strings.ToValidUTF8(name[max(len(name)-longest, 0):], "_")
	return Path(id + "-" + strings.ReplaceAll(name, "\x00", "_"))
}

func (p *Publisher) put(ctx context.Context, payloads []Payload, infos []FileInfo) error {
	opts := PutOptions{Root: p.req.Name, Checksum: true}
	offered, err := p.svc.Offer(ctx, OfferRequest{PutOptions: opts, Files: infos})
	if err != nil {
		return err
	}
	src, seen := &payloadSource{ctx: ctx}, map[Path]bool{}
	for i, verdict := range offered.Verdicts {
		switch path := infos[i].Path; {
		case verdict.Action == Refused:
			return Errorf(CodeDenied, "store a large record as %q: %s", path, verdict.Reason)
		case verdict.Action != Held && !seen[path]:
			src.payloads, src.infos, seen[path] = append(src.payloads, payloads[i]), append(src.infos, infos[i]), true
		}
	}
	if len(src.infos) == 0 {
		return nil
	}
	reply, err := p.svc.Put(ctx, opts, src, NoProgress)
	switch {
	case err != nil:
		return err
	case len(reply.Failed) > 0 && reply.Failed[0].Reason == ChangedWhileRead:
		return fmt.Errorf("%w: it changed meanwhile", ErrPayloadUnreadable)
	case len(reply.Failed) > 0:
		return Errorf(CodeFailed, "store a large record as %q: %s", reply.Failed[0].Path, reply.Failed[0].Reason)
	case reply.Stopped != "":
		return Errorf(CodeFailed, "store a large record: %s", reply.Stopped)
	}
	return nil
}

// attachLarge replaces the Data of large records by files. It leaves the caller's slice alone.
func (p *Publisher) attachLarge(ctx context.Context, records []Record) ([]Record, error) {
	var large []int
	for i := range records {
		if r := &records[i]; len(r.Data) > MaxInline || r.File != nil && len(r.Data) > 0 {
			large = append(large, i)
		}
	}
	if len(large) == 0 {
		return records, nil
	}
	records = slices.Clone(records)
	for some := range slices.Chunk(large, MaxBatch) {
		payloads := make([]Payload, len(some))
		for i, at := range some {
			data := records[at].Data
			payloads[i] = Payload{Name: records[at].Name, Content: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}
		}
		files, err := p.Attach(ctx, payloads...)
		if err != nil {
			return nil, err
		}
		for i, at := range some {
			records[at].Data, records[at].File = nil, &files[i]
		}
	}
	return records, nil
}

// payloadReader reads a whole payload or fails.
type payloadReader struct {
	ctx     context.Context
	content *io.SectionReader
	offset  int64
}

func (p Payload) reader(ctx context.Context) *payloadReader {
	return &payloadReader{ctx: ctx, content: p.Content}
}

func (r *payloadReader) Read(b []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	n, err := r.content.ReadAt(b, r.offset)
	r.offset += int64(n)
	if err != nil && r.offset < r.content.Size() {
		return n, fmt.Errorf("%w after %d of %d bytes: %v", ErrPayloadUnreadable, r.offset, r.content.Size(), err)
	}
	return n, err
}

// payloadSource is the Source of Attach.
type payloadSource struct {
	io.Reader
	ctx      context.Context
	payloads []Payload
	infos    []FileInfo
	next     int
}

// Next implements Source.
func (s *payloadSource) Next() (FileInfo, error) {
	if s.next == len(s.infos) {
		return FileInfo{}, io.EOF
	}
	s.Reader = s.payloads[s.next].reader(s.ctx)
	s.next++
	return s.infos[s.next-1], nil
}

// Finish implements Source.
func (s *payloadSource) Finish() (Trailer, error) {
	return Trailer{Reread: s.infos[s.next-1].SHA256}, nil
}
