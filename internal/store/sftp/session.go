package sftp

import (
	"context"
	"encoding/binary"
	"io"
	"sync"

	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// maxPacket is OpenSSH's limit too.
	maxPacket = 256 << 10
	// Smaller packets are not worth a pooled buffer.
	pooledFrom = 16 << 10
)

var buffers = sync.Pool{New: func() any { return new([maxPacket]byte) }}

func newBuffer(size int) []byte {
	if size < pooledFrom || size > maxPacket {
		return make([]byte, size)
	}
	return buffers.Get().(*[maxPacket]byte)[:size]
}

func recycle(buffer []byte) {
	if cap(buffer) == maxPacket {
		buffers.Put((*[maxPacket]byte)(buffer[:maxPacket]))
	}
}

// stream is a program that runs on the server.
type stream interface {
	io.ReadWriteCloser
	// explain says why the stream failed, with the next step.
	explain(cause error) error
}

// session is one SFTP conversation, which any number of calls share. Sending
// never blocks, so a call can ask several things in one round trip and leave
// when its context ends. Packets are the session's own memory.
type session struct {
	stream     stream
	extensions map[string]bool
	queued     chan struct{}
	ended      chan struct{}

	mu      sync.Mutex
	queue   []packet
	waiting map[uint32]*reply
	lastID  uint32
	err     error
}

// newSession takes the stream over.
func newSession(stream stream) (*session, error) {
	s := &session{
		stream: stream, extensions: map[string]bool{}, waiting: map[uint32]*reply{},
		queued: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	if err := s.greet(); err != nil {
		s.end(stream.explain(err))
		return nil, s.err
	}
	go func() { s.end(stream.explain(s.receive())) }()
	go s.transmit()
	return s, nil
}

func (s *session) greet() error {
	if _, err := s.stream.Write(request(packetInit).finish(protocolVersion)); err != nil {
		return err
	}
	data, err := s.readPacket()
	if err != nil {
		return err
	}
	f := fields{rest: data[1:]}
	if data[0] != packetVersion || f.uint32() != protocolVersion {
		return errGarbled
	}
	for len(f.rest) > 0 {
		s.extensions[f.text()] = true
		f.bytes()
	}
	return f.err
}

// readPacket returns at least a type and an id.
func (s *session) readPacket() ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(s.stream, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size < 5 || size > 4*maxPacket {
		return nil, errGarbled
	}
	data := newBuffer(int(size))
	_, err := io.ReadFull(s.stream, data)
	return data, err
}

func (s *session) receive() error {
	for {
		data, err := s.readPacket()
		if err != nil {
			return err
		}
		id := binary.BigEndian.Uint32(data[1:])
		s.mu.Lock()
		r := s.waiting[id]
		delete(s.waiting, id)
		s.mu.Unlock()
		if r == nil {
			return errGarbled
		}
		r.settle(data, nil)
	}
}

func (s *session) transmit() {
	var small []byte
	for {
		select {
		case <-s.queued:
		case <-s.ended:
			return
		}
		s.mu.Lock()
		queue := s.queue
		s.queue = nil
		s.mu.Unlock()
		for i, p := range queue {
			// Runs of small packets share a write.
			if len(p) < pooledFrom {
				if small = append(small, p...); i+1 < len(queue) && len(queue[i+1]) < pooledFrom {
					continue
				}
				p, small = small, small[:0]
			}
			if _, err := s.stream.Write(p); err != nil {
				s.end(s.stream.explain(err))
				return
			}
			recycle(queue[i])
		}
	}
}

// end fails every request, now and later.
func (s *session) end(cause error) {
	s.mu.Lock()
	if s.err != nil {
		s.mu.Unlock()
		return
	}
	waiting := s.waiting
	s.err, s.waiting, s.queue = cause, nil, nil
	close(s.ended)
	s.mu.Unlock()
	for _, r := range waiting {
		r.settle(nil, cause)
	}
	_ = s.stream.Close() // nothing more is expected of it
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (s *session) send(p packet) *reply { return s.sendThen(p, func() {}) }

// sendThen calls settled when the answer has come, or never will.
func (s *session) sendThen(p packet, settled func()) *reply {
	r := &reply{done: make(chan struct{}), settled: settled}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		r.settle(nil, s.err)
		return r
	}
	s.lastID++
	s.waiting[s.lastID] = r
	s.queue = append(s.queue, p.finish(s.lastID))
	sleep.Wake(s.queued)
	return r
}

func (s *session) stat(path string) *reply   { return s.send(request(packetStat).text(path)) }
func (s *session) lstat(path string) *reply  { return s.send(request(packetLstat).text(path)) }
func (s *session) remove(path string) *reply { return s.send(request(packetRemove).text(path)) }

func (s *session) mkdir(path string) *reply {
	return s.send(request(packetMkdir).text(path).mode(folderMode))
}

// reply is an answer that may still be on its way.
type reply struct {
	done    chan struct{}
	settled func()
	data    []byte
	err     error
}

func (r *reply) settle(data []byte, err error) {
	r.data, r.err = data, err
	r.settled()
	close(r.done)
}

// await decodes an answer of the expected kind. A refusal is a status error.
func await[T any](ctx context.Context, r *reply, kind byte, decode func(*fields) T) (value T, err error) {
	select {
	case <-r.done:
	case <-ctx.Done():
		return value, ctx.Err()
	}
	if r.err != nil {
		return value, r.err
	}
	f := &fields{rest: r.data[5:]}
	if r.data[0] == packetStatus {
		if code := status(f.uint32()); code != statusOK {
			return value, code
		}
	}
	if r.data[0] != kind {
		return value, errGarbled
	}
	value = decode(f)
	return value, f.err
}

func (r *reply) ok(ctx context.Context) error {
	_, err := await(ctx, r, packetStatus, func(*fields) bool { return true })
	return err
}

func (r *reply) attributes(ctx context.Context) (attributes, error) {
	return await(ctx, r, packetAttrs, (*fields).attributes)
}

// exists is nil if a stat succeeded.
func (r *reply) exists(ctx context.Context) error {
	_, err := r.attributes(ctx)
	return err
}
