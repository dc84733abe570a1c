package wire

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"reflect"
	"slices"
	"sync"
)

// batchSize is how much a Writer gathers for one system call. It is small enough
// to stay in the processor's cache between being filled and being sent.
const batchSize = 256 << 10

// Writer sends frames. Its first failure is final, because half a frame may have
// gone. It is safe for concurrent use, except as Fill says.
type Writer struct {
	mu   sync.Mutex
	conn io.Writer
	// buf holds whole frames, of which buf[:sent] have gone. Flush never moves
	// them, so it can run while Fill waits for bytes to put after them.
	buf  []byte
	sent int
	err  error

	joiner *bufio.Writer
}

// NewWriter writes frames to conn.
func NewWriter(conn io.Writer) *Writer { return &Writer{conn: conn} }

// Queue adds a frame with what value points to. It goes when the batch is full.
func (w *Writer) Queue(kind Kind, value any) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue(kind, value)
	return w.err
}

// Send is Queue and then Flush.
func (w *Writer) Send(kind Kind, value any) error {
	if err := w.Queue(kind, value); err != nil {
		return err
	}
	return w.Flush()
}

// Flush sends every queued frame.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flush()
	return w.err
}

// Ping is Flush and then a KindPing frame.
func (w *Writer) Ping() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flush(); w.err == nil {
		_, w.err = w.conn.Write([]byte{byte(KindPing), headerSize - 1: 0})
	}
	return w.err
}

// Err returns the failure that ended the stream, if any.
func (w *Writer) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Fill queues a Data frame with the result of one Read of at most limit bytes,
// made straight into the batch. It returns what Read did; see Err for the
// stream. Only Flush and Ping may be called while it runs.
func (w *Writer) Fill(from io.Reader, limit int64) (int, error) {
	size := int(min(limit, batchSize))
	w.mu.Lock()
	w.makeRoom(size)
	start := len(w.buf)
	w.buf = slices.Grow(w.buf, headerSize+size)
	frame := w.buf[start : start+headerSize+size]
	w.mu.Unlock()

	n, err := from.Read(frame[headerSize:])
	if n > 0 {
		putHeader(frame, KindData, n)
		w.mu.Lock()
		w.buf = w.buf[:start+headerSize+n]
		w.mu.Unlock()
	}
	return n, err
}

// SendData sends a Data frame, without copying its bytes.
func (w *Writer) SendData(data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.makeRoom(headerSize)
	return w.sendParts(net.Buffers{data}, len(data))
}

// sendWithData sends a value and then a Data frame, without copying its parts.
func (w *Writer) sendWithData(kind Kind, value any, parts net.Buffers, size int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue(kind, value)
	return w.sendParts(parts, size)
}

func (w *Writer) sendParts(parts net.Buffers, size int) error {
	w.buf = append(w.buf, make([]byte, headerSize)...)
	putHeader(w.buf[len(w.buf)-headerSize:], KindData, size)
	if w.flush(); w.err != nil {
		return w.err
	}
	if _, vectored := w.conn.(*net.UnixConn); vectored {
		_, w.err = parts.WriteTo(w.conn)
		return w.err
	}
	// Elsewhere each part would be a write of its own, and a pack has thousands.
	if w.joiner == nil {
		w.joiner = bufio.NewWriterSize(w.conn, batchSize)
	}
	_, _ = parts.WriteTo(w.joiner) // Flush repeats the error.
	w.err = w.joiner.Flush()
	return w.err
}

func (w *Writer) queue(kind Kind, value any) {
	w.makeRoom(0)
	start := len(w.buf)
	w.buf = appendValue(append(w.buf, make([]byte, headerSize)...), reflect.ValueOf(value).Elem())
	putHeader(w.buf[start:], kind, len(w.buf)-start-headerSize)
}

func (w *Writer) makeRoom(size int) {
	if len(w.buf)+size > batchSize {
		w.flush()
		w.buf, w.sent = w.buf[:0], 0
	}
}

func (w *Writer) flush() {
	if w.err == nil && w.sent < len(w.buf) {
		_, w.err = w.conn.Write(w.buf[w.sent:])
	}
	w.sent = len(w.buf)
}

func putHeader(frame []byte, kind Kind, size int) {
	frame[0] = byte(kind)
	binary.BigEndian.PutUint32(frame[1:], uint32(size))
}
