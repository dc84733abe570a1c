package client

import (
	"context"
	"io"
)

// OneFile is a Source of a single file.
type OneFile struct {
	io.Reader
	Info    FileInfo
	Trailer Trailer
	given   bool
}

// Next implements Source.
func (f *OneFile) Next() (FileInfo, error) {
	if f.given {
		return FileInfo{}, io.EOF
	}
	f.given = true
	return f.Info, nil
}

// Finish implements Source.
func (f *OneFile) Finish() (Trailer, error) { return f.Trailer, nil }

// FetchFunc is a Service's Fetch.
type FetchFunc = func(ctx context.Context, req FetchRequest, sink Sink) error

// LostError is the reason why a part of a file cannot be read.
type LostError string

func (e LostError) Error() string { return string(e) }

// FetchFile gives write the verified parts of a file, as a Sink is given them. It ends with
// a LostError at the first part that cannot be read.
func FetchFile(ctx context.Context, fetch FetchFunc, id FileID, write func(data []byte, offset int64) (int, error)) error {
	return fetch(ctx, FetchRequest{Files: []Wanted{{ID: id}}}, func(pieces []Piece) error {
		for _, piece := range pieces {
			if piece.Lost != "" {
				return LostError(piece.Lost)
			}
			if _, err := write(piece.Data, piece.Offset); err != nil {
				return err
			}
		}
		return nil
	})
}

// FetchBytes is FetchFile into memory, which must have room for the whole file.
func FetchBytes(ctx context.Context, fetch FetchFunc, id FileID, into []byte) error {
	return FetchFile(ctx, fetch, id, func(data []byte, offset int64) (int, error) {
		if offset+int64(len(data)) > int64(len(into)) {
			return 0, io.ErrShortBuffer
		}
		return copy(into[offset:], data), nil
	})
}
