package api

import (
	"fmt"
	"io"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/wire"
)

// putDrainWait is how long a put outlives its client, to take in the finished
// files that are still in the socket. Reaching their end cancels it sooner.
const putDrainWait = time.Second

// putSource is the client.Source of a Put, read from the call's frames.
type putSource struct {
	call    *call
	info    client.FileInfo
	trailer client.Trailer
	// inFile holds from a file's first frame to its trailer, and allowed is how
	// many more bytes it may announce.
	inFile  bool
	allowed int64
	// err ends the stream. It is io.EOF only if the client said that it was done.
	err error
}

func (s *putSource) Next() (client.FileInfo, error) {
	if _, err := s.Finish(); err != nil {
		return client.FileInfo{}, err
	}
	if s.advance(); s.err != nil {
		return client.FileInfo{}, s.err
	}
	return s.info, nil
}

func (s *putSource) Read(p []byte) (int, error) {
	for s.err == nil && s.inFile && s.call.in.Left() == 0 {
		s.advance()
	}
	if s.err != nil {
		return 0, s.err
	}
	if !s.inFile {
		return 0, io.EOF
	}
	n, err := s.call.in.Read(p)
	if err != nil {
		s.err = s.call.streamError(err)
	}
	return n, s.err
}

func (s *putSource) Finish() (client.Trailer, error) {
	for s.err == nil && s.inFile {
		s.advance()
	}
	return s.trailer, s.err
}

// advance takes in the next frame.
func (s *putSource) advance() {
	kind, err := s.call.in.Next()
	if err == nil {
		err = s.apply(kind)
	}
	if err != nil {
		s.err = s.call.streamError(err)
	}
}

func (s *putSource) apply(kind wire.Kind) error {
	in := s.call.in
	switch {
	case kind == wire.KindFile && !s.inFile:
		err := in.Decode(&s.info, wire.MaxRecord)
		s.inFile, s.allowed = true, s.info.Size
		return err
	case kind == wire.KindData && s.inFile:
		if int64(in.Left()) > s.allowed {
			return fmt.Errorf("%w: %.200q has more than its %d bytes", wire.ErrMalformed, s.info.Path, s.info.Size)
		}
		s.allowed -= int64(in.Left())
		return nil
	case kind == wire.KindTrailer && s.inFile:
		s.inFile = false
		return in.Decode(&s.trailer, wire.MaxRecord)
	case kind == wire.KindEnd && !s.inFile:
		s.err = io.EOF
		return nil
	case kind == wire.KindFail:
		var failure wire.Failure
		err := in.Decode(&failure, wire.MaxRecord)
		s.err = &client.Error{Code: client.Code(failure.Code), Message: failure.Message}
		return err
	}
	return wire.Unexpected(kind)
}
