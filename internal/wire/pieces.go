package wire

import (
	"fmt"
	"io"
	"net"

	"github.com/gems-archive/gems/internal/blob"
)

// Piece is an extent of a fetched file, or the reason why it is lost.
type Piece struct {
	ID, Offset int64
	Data       []byte
	Lost       string
}

// placement says where a Piece's bytes lie in the Data frame that follows.
type placement struct {
	ID, Offset  int64
	Start, Size uint32
	Lost        string
}

var padding [blob.Alignment]byte

// SendPieces sends the pieces of one blob. Those that are aligned in memory will
// be at the other end too. Files with equal content can add up to far more than
// their blob, so the pieces go in as many batches as it takes.
func (w *Writer) SendPieces(pieces []Piece) error {
	var (
		places []placement
		parts  net.Buffers
		size   int
	)
	for _, piece := range pieces {
		gap := 0
		if blob.Aligned(piece.Data) {
			gap = -size & (blob.Alignment - 1)
		}
		if size > 0 && size+gap+len(piece.Data) > blob.TargetSize {
			if err := w.sendWithData(KindPieces, &places, parts, size); err != nil {
				return err
			}
			places, parts, size, gap = nil, nil, 0, 0
		}
		if gap > 0 {
			parts = append(parts, padding[:gap])
		}
		parts = append(parts, piece.Data)
		places = append(places, placement{piece.ID, piece.Offset, uint32(size + gap), uint32(len(piece.Data)), piece.Lost})
		size += gap + len(piece.Data)
	}
	return w.sendWithData(KindPieces, &places, parts, size)
}

// ReadPieces reads the batch that starts at the current frame. The pieces point
// into the memory that allocate gives, which should be aligned.
func (r *Reader) ReadPieces(allocate func(size int) ([]byte, error)) ([]Piece, error) {
	var places []placement
	if err := r.Decode(&places, MaxRecord); err != nil {
		return nil, err
	}
	if err := r.Expect(KindData); err != nil {
		return nil, err
	}
	if r.left > blob.MaxSize {
		return nil, fmt.Errorf("%w: %d bytes are more than a blob holds", ErrMalformed, r.left)
	}
	data, err := allocate(r.left)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	pieces := make([]Piece, len(places))
	for i, place := range places {
		end := int64(place.Start) + int64(place.Size)
		if end > int64(len(data)) {
			return nil, fmt.Errorf("%w: a piece lies outside its data", ErrMalformed)
		}
		pieces[i] = Piece{ID: place.ID, Offset: place.Offset, Lost: place.Lost}
		if place.Size > 0 {
			pieces[i].Data = data[place.Start:end]
		}
	}
	return pieces, nil
}
