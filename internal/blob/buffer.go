package blob

import (
	"sync/atomic"
	"unsafe"
)

// Alignment is the unit of address, offset and length that direct I/O needs.
const Alignment = 4096

const (
	// Smaller buffers come from the heap: they are cheap there.
	pooledFrom = 1 << 20
	// Spare units let a read of a full blob notice that the object is longer, and hold its encrypted form.
	pooledSize = TargetSize + 32*Alignment
	maxIdle    = 16
)

// idle holds mapped buffers. They live outside the Go heap, so the collector's
// headroom does not double them.
var idle = make(chan []byte, maxIdle)

// Buffer is memory for one blob, aligned for direct I/O. It counts references,
// because a call that hangs on a dead mount keeps its buffer after the caller
// has moved on.
type Buffer struct {
	// Data has the requested length, and at least one more byte of capacity,
	// which is a multiple of Alignment. Its first contents are arbitrary.
	Data   []byte
	mapped []byte
	refs   atomic.Int32
}

// NewBuffer returns a buffer with one reference.
func NewBuffer(size int) *Buffer {
	b := &Buffer{}
	b.refs.Store(1)
	room := (size/Alignment + 1) * Alignment
	if size >= pooledFrom && room <= pooledSize {
		select {
		case b.mapped = <-idle:
		default:
			b.mapped = mapMemory(pooledSize)
		}
		b.Data = b.mapped[:size:room]
		return b
	}
	raw := make([]byte, room+Alignment)
	skip := int(-uintptr(unsafe.Pointer(&raw[0])) % Alignment)
	b.Data = raw[skip : skip+size : skip+room]
	return b
}

// Retain adds a reference.
func (b *Buffer) Retain() { b.refs.Add(1) }

// Release drops a reference. After the last one, Data must not be touched.
func (b *Buffer) Release() {
	if b.refs.Add(-1) != 0 || b.mapped == nil {
		return
	}
	select {
	case idle <- b.mapped:
	default:
		unmapMemory(b.mapped)
	}
}

// ReleaseIdle gives unused buffers back to the system.
func ReleaseIdle() {
	for {
		select {
		case mapped := <-idle:
			unmapMemory(mapped)
		default:
			return
		}
	}
}

// Aligned reports whether p starts at an address that direct I/O accepts.
func Aligned(p []byte) bool {
	return uintptr(unsafe.Pointer(unsafe.SliceData(p)))%Alignment == 0
}
