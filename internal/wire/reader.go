package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	headerSize = 5
	readAhead  = 128 << 10
	// Payloads from this size go straight from the socket to their destination.
	directFrom = 64 << 10
)

// Reader receives frames, on one goroutine. The stream has no natural end: where
// it stops, the error is io.ErrUnexpectedEOF.
type Reader struct {
	conn  io.Reader
	ahead *bufio.Reader
	// direct stays set for the header after a large frame, as reading ahead
	// there would copy the start of the next large one twice.
	direct  bool
	left    int
	header  [headerSize]byte
	payload []byte
}

// NewReader reads frames from conn.
func NewReader(conn io.Reader) *Reader {
	return &Reader{conn: conn, ahead: bufio.NewReaderSize(conn, readAhead)}
}

// Next moves to the next frame, skipping what is left of this one.
func (r *Reader) Next() (Kind, error) {
	for {
		if kind, err := r.next(); kind != KindPing {
			return kind, err
		}
	}
}

func (r *Reader) next() (Kind, error) {
	if _, err := r.ahead.Discard(r.left); err != nil {
		return 0, cutShort(err)
	}
	r.left = headerSize
	if _, err := io.ReadFull(r, r.header[:]); err != nil {
		return 0, err
	}
	r.left = int(binary.BigEndian.Uint32(r.header[1:]))
	r.direct = r.left >= directFrom
	return Kind(r.header[0]), nil
}

// Expect moves to the next frame, which must be of this kind.
func (r *Reader) Expect(want Kind) error {
	kind, err := r.Next()
	if err == nil && kind != want {
		return Unexpected(kind)
	}
	return err
}

// Receive decodes the next frame, which must be of this kind and have at most limit bytes.
func (r *Reader) Receive(want Kind, into any, limit int) error {
	if err := r.Expect(want); err != nil {
		return err
	}
	return r.Decode(into, limit)
}

// Unexpected is the error for a frame that is out of place.
func Unexpected(kind Kind) error {
	return fmt.Errorf("%w: a frame of kind %d is out of place", ErrMalformed, kind)
}

// Left is how much of the frame's payload is unread.
func (r *Reader) Left() int { return r.left }

// Read reads the frame's payload, and returns io.EOF at its end.
func (r *Reader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	from := r.conn
	if !r.direct || r.ahead.Buffered() > 0 || len(p) > headerSize && len(p) < min(r.left, directFrom) {
		from = r.ahead
	}
	n, err := from.Read(p[:min(len(p), r.left)])
	r.left -= n
	return n, cutShort(err)
}

// Decode fills what into points to from a payload of at most limit bytes.
func (r *Reader) Decode(into any, limit int) error {
	if r.left > limit {
		return fmt.Errorf("%w: it has %d bytes and the limit is %d", ErrMalformed, r.left, limit)
	}
	r.payload = slices.Grow(r.payload[:0], r.left)[:r.left]
	if _, err := io.ReadFull(r, r.payload); err != nil {
		return err
	}
	return decode(r.payload, into)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
