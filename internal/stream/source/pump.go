package source

import (
	"bufio"
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gems-archive/gems/client"
)

const (
	chunkSize   = 256 << 10
	chunksAhead = 2
	// firstRead is enough to tell binary data from text.
	firstRead = 64 << 10
	// A record of over searchedAlways bytes is searched for its end only when it has
	// doubled or the input rests, or each chunk would search it all again.
	searchedAlways = 1 << 20
	restingAfter   = 50 * time.Millisecond
	// lastWords is how long a pipe is read after an interrupt, which has ended its writer too.
	lastWords = 250 * time.Millisecond
)

// decode gives text as UTF-8 with no byte order mark. It waits for no more than one byte of other input.
func decode(input io.Reader, format client.StreamFormat) (text io.Reader, marked bool) {
	if format == client.FormatBytes {
		return input, false
	}
	buffered := bufio.NewReaderSize(&stickyReader{Reader: input}, firstRead)
	if first, _ := buffered.Peek(1); len(first) == 0 || first[0] != 0xef && first[0] < 0xfe {
		return buffered, false
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), true
}

// stickyReader repeats an error, which Peek would swallow.
type stickyReader struct {
	io.Reader
	err error
}

func (r *stickyReader) Read(p []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.Reader.Read(p)
	}
	return n, r.err
}

// chunk is the outcome of one Read.
type chunk struct {
	data []byte
	err  error
}

// readAhead reads on a goroutine, since nothing interrupts a Read of a pipe.
// A chunk may be used until the next is taken.
func readAhead(ctx context.Context, open func() (io.Reader, error)) <-chan chunk {
	chunks := make(chan chunk, chunksAhead)
	go func() {
		input, err := open()
		if err != nil {
			chunks <- chunk{err: err}
		}
		var buffers [chunksAhead + 2][]byte
		for i := 0; err == nil; i = (i + 1) % len(buffers) {
			if buffers[i] == nil {
				buffers[i] = make([]byte, chunkSize)
			}
			var n int
			n, err = input.Read(buffers[i])
			select {
			case chunks <- chunk{buffers[i][:n], err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return chunks
}

// pump splits a live input until it ends. If it fails or ctx ends, an unfinished record stays in the buffer.
func (s *splitter) pump(ctx context.Context, open func() (io.Reader, error)) error {
	reading, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	chunks, interrupt := readAhead(reading, open), ctx.Done()
	var landmarks, resting, cutOff <-chan time.Time
	if s.out.SpanTime > 0 {
		landmarks = time.Tick(s.out.SpanTime)
	}
	for searched := 0; ; {
		var end error
		select {
		case c := <-chunks:
			s.write(c.data)
			if end = c.err; end == nil && searched > searchedAlways && len(s.rest()) < min(2*searched, s.out.MaxRecord) {
				resting = time.After(restingAfter)
				continue
			}
		case <-resting:
		case <-landmarks:
			s.due = s.at.Span > 0 || s.out.Format == client.FormatBytes
		case <-interrupt:
			interrupt, cutOff = nil, time.After(lastWords)
		case <-cutOff:
			for range len(chunks) {
				s.write((<-chunks).data)
			}
			end = io.EOF
		}
		if errors.Is(end, io.EOF) {
			if end = context.Cause(ctx); end == nil {
				return s.split(true)
			}
		}
		if err := s.split(false); err != nil {
			return err
		}
		if end != nil {
			return end
		}
		searched, resting = len(s.rest()), nil
	}
}

// drain splits a file or a body that is complete, from s.at on.
func (s *splitter) drain(ctx context.Context, content *io.SectionReader) error {
	text, _ := decode(content, s.out.Format)
	if _, err := io.CopyN(io.Discard, text, s.at.Offset); err != nil {
		return err
	}
	s.base = s.at.Offset
	for buffer := make([]byte, min(content.Size()+1, chunkSize)); ctx.Err() == nil; {
		if len(s.rest()) > len(buffer) {
			buffer = make([]byte, len(s.rest()))
		}
		n, err := io.ReadFull(text, buffer)
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		s.write(buffer[:n])
		if err := s.split(last); err != nil || last {
			return err
		}
	}
	return context.Cause(ctx)
}
