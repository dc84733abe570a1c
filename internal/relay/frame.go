package relay

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/gems-archive/gems/internal/mesh"
)

// A piece travels as frames: a kind, the payload's length and its CRC-32C, then the
// payload. What has arrived of a piece is kept if its route is dropped, and the CRC
// tells a relay that damages bytes from a source that has wrong ones. An empty frame
// says that the first hop is still waiting for its store.
const (
	rawFrame, zstdFrame byte = 0, 1

	headerSize = 9
	rawSize    = 64 << 10
	// packedSize is how much is compressed at a time: zstd gains little from more.
	packedSize = 256 << 10
)

var errMangled = errors.New("bytes were damaged on the way")

var (
	castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })
	// The options are constant and valid, so neither constructor fails.
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(packedSize), zstd.WithEncoderCRC(false))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(packedSize))
		return d
	})

	// The heap aligns arrays this large well enough for direct I/O.
	pieceBuffers = sync.Pool{New: func() any { return new(pieceBuffer) }}
	frameBuffers = sync.Pool{New: func() any { return new(frameBuffer) }}
)

type (
	pieceBuffer [mesh.PieceSize]byte
	frameBuffer [headerSize + packedSize]byte
)

// seal fills in the header of a frame whose payload is in place.
func seal(frame []byte, kind byte) []byte {
	frame[0] = kind
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerSize))
	binary.BigEndian.PutUint32(frame[5:], crc32.Checksum(frame[headerSize:], castagnoli()))
	return frame
}

// writeFrames sends data, and with compress uses zstd on the parts that it shrinks.
func writeFrames(w io.Writer, data []byte, compress bool) error {
	buffer := frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(buffer)
	size := rawSize
	if compress {
		size = packedSize
	}
	for len(data) > 0 {
		part := data[:min(size, len(data))]
		data = data[len(part):]
		var frame []byte
		if compress {
			frame = seal(encoder().EncodeAll(part, buffer[:headerSize]), zstdFrame)
		}
		if !compress || len(frame) >= len(part) {
			frame = seal(append(buffer[:headerSize], part...), rawFrame)
		}
		if _, err := w.Write(frame); err != nil {
			return err
		}
	}
	return nil
}

// readFrames delivers exactly length bytes, each part with its size on the wire.
func readFrames(r io.Reader, length int64, deliver func(data []byte, wire int)) error {
	packed, unpacked := frameBuffers.Get().(*frameBuffer), frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(packed)
	defer frameBuffers.Put(unpacked)
	for length > 0 {
		var header [headerSize]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return err
		}
		kind, size := header[0], binary.BigEndian.Uint32(header[1:])
		if kind > zstdFrame || size > packedSize {
			return errMangled
		}
		data := packed[:size]
		_, err := io.ReadFull(r, data)
		if err != nil {
			return err
		}
		if crc32.Checksum(data, castagnoli()) != binary.BigEndian.Uint32(header[5:]) {
			return errMangled
		}
		if kind == zstdFrame {
			data, err = decoder().DecodeAll(data, unpacked[:0])
		}
		if length -= int64(len(data)); err != nil || length < 0 {
			return errMangled
		}
		if length == 0 {
			// Reading to the end first keeps the connection for the next piece.
			_, _ = r.Read(header[:])
		}
		if len(data) > 0 {
			deliver(data, int(size))
		}
	}
	return nil
}
