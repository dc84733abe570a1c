package source

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/gems-archive/gems/client"
)

// ErrNotText ends a Pipe before it has sent anything.
var ErrNotText = client.Errorf(client.CodeUsage, "the input has NUL bytes, and cutting it into lines may alter it, so none of it is published; give --format bytes, or --format lines if it is text")

// Pipe is an input that is read once, from its start.
type Pipe struct {
	Input io.Reader
	// Repeatable says that the publisher is named, so that the same input may be given again.
	Repeatable bool
	// Presumed says that nobody chose the format of lines, so an input that is no text is refused.
	Presumed bool
}

// pipeCheckpoint has the hash of all the input that is published, to know it again.
type pipeCheckpoint struct {
	progress
	Hash uint64 `json:"hash"`
}

// Identity implements Source.
func (Pipe) Identity() (kind, digest string) { return "pipe", "" }

// Run implements Source.
func (p Pipe) Run(ctx context.Context, out *Output) error {
	var before pipeCheckpoint
	if err := DecodeCheckpoint(out.Resumed().Checkpoint, &before); err != nil {
		return err
	}
	widenPipe(p.Input)
	s := &splitter{out: out, at: before.progress, base: before.Offset}
	sum, hashed := xxhash.New(), before.Offset
	// checked keeps a checkpoint from being made while the input is still compared.
	checked := make(chan struct{})
	if p.Repeatable {
		s.checkpoint = func(at progress) string {
			select {
			case <-checked:
			default:
				return ""
			}
			if at.Unended > len(s.rest()) {
				return ""
			}
			_, _ = sum.Write(s.buffer[hashed-s.base : at.Offset-s.base])
			hashed = at.Offset
			return EncodeCheckpoint(pipeCheckpoint{at, sumWith(sum, s.rest()[:at.Unended])})
		}
	}
	err := s.pump(ctx, func() (io.Reader, error) {
		text, _ := decode(p.Input, out.Format)
		if p.Presumed && out.Format == client.FormatLines {
			text = &textOnly{Reader: text}
		}
		text, err := before.skip(text, sum)
		if err == nil {
			close(checked)
		}
		return text, err
	})
	if left := len(s.rest()); err != nil && s.err == nil && left > 0 && !p.Repeatable {
		if out.Format == client.FormatBytes {
			return errors.Join(err, s.split(true))
		}
		s.refuse("the input was cut off after %d bytes of it", left)
	}
	return err
}

// textOnly refuses an input that begins as binary data does, which cutting into lines would alter.
type textOnly struct {
	io.Reader
	begun bool
}

func (r *textOnly) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !r.begun && bytes.IndexByte(p[:n], 0) >= 0 {
		return 0, ErrNotText
	}
	r.begun = r.begun || n > 0
	return n, err
}

// skip reads what an earlier run published, and fails unless it is the same.
func (c pipeCheckpoint) skip(text io.Reader, sum *xxhash.Digest) (io.Reader, error) {
	length := c.Offset + int64(c.Unended)
	if length == 0 {
		return text, nil
	}
	var unended bytes.Buffer
	_, err := io.CopyN(sum, text, c.Offset)
	if err == nil {
		_, err = io.CopyN(&unended, text, int64(c.Unended))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err != nil || sumWith(sum, unended.Bytes()) != c.Hash {
		return nil, client.Errorf(client.CodeUsage, "the input does not begin with the %d bytes that were published under this publisher's name, so none of it is published; for other data, give another name or none", length)
	}
	return io.MultiReader(&unended, text), nil
}

func sumWith(sum *xxhash.Digest, more []byte) uint64 {
	ahead := *sum
	_, _ = ahead.Write(more)
	return ahead.Sum64()
}
