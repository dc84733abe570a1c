package blob

import (
	"archive/tar"
	"bytes"
	"io"
	"time"
)

const (
	tarBlock = 512
	// PackTrailer is the two empty blocks that end a tar file.
	PackTrailer = 2 * tarBlock
)

// Member is a small file's place in a pack.
type Member struct {
	Hash           Hash
	Offset, Length int64
}

// In returns the member's bytes from the part of a pack that starts at base,
// if they are there and intact.
func (m Member) In(part []byte, base int64) ([]byte, bool) {
	start := m.Offset - base
	if start < 0 || m.Length < 0 || m.Length > int64(len(part))-start {
		return nil, false
	}
	data := part[start : start+m.Length]
	return data, Sum(data) == m.Hash
}

// Footprint is what a member of this length adds to a pack.
func Footprint(length int64) int64 { return tarBlock + (length+tarBlock-1)/tarBlock*tarBlock }

// Pack builds a tar blob in place, so that a file is read straight into it.
// Equal members under an equal label give equal bytes.
type Pack struct {
	buffer  *Buffer
	owner   string
	end     int64
	Members []Member
}

// NewPack starts a pack. Packs with different labels never share a name, which
// keeps apart data that must not go to the same stores.
func NewPack(label string) *Pack {
	return &Pack{buffer: NewBuffer(TargetSize), owner: Sum([]byte(label)).String()[:8]}
}

// Fits reports whether a member of this length can still be added.
func (p *Pack) Fits(length int64) bool { return p.end+Footprint(length)+PackTrailer <= TargetSize }

// Slot returns the memory for the next member. It counts once Add is called.
func (p *Pack) Slot(length int64) []byte { return p.buffer.Data[p.end+tarBlock:][:length] }

// Add keeps what was written to the last Slot.
func (p *Pack) Add(hash Hash, length int64) {
	p.Members = append(p.Members, Member{Hash: hash, Offset: p.end + tarBlock, Length: length})
	p.end += Footprint(length)
}

// Seal drops the members that are not to be kept, and hands over the finished
// blob, or nil if nothing is left. Members then holds the final places.
func (p *Pack) Seal(keep func(Hash) bool) *Buffer {
	data, kept, end := p.buffer.Data, p.Members[:0], int64(0)
	for _, m := range p.Members {
		if !keep(m.Hash) {
			continue
		}
		if m.Offset != end+tarBlock {
			copy(data[end+tarBlock:], data[m.Offset:][:m.Length])
			m.Offset = end + tarBlock
		}
		p.writeHeader(data[end:end:m.Offset], m)
		end += Footprint(m.Length)
		clear(data[m.Offset+m.Length : end])
		kept = append(kept, m)
	}
	p.Members = kept
	if len(kept) == 0 {
		p.Discard()
		return nil
	}
	clear(data[end:][:PackTrailer])
	p.buffer.Data = data[:end+PackTrailer]
	return p.buffer
}

// Discard gives up an unsealed pack.
func (p *Pack) Discard() { p.buffer.Release() }

func (p *Pack) writeHeader(block []byte, m Member) {
	err := tar.NewWriter(bytes.NewBuffer(block)).WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Format: tar.FormatUSTAR, Name: m.Hash.String(), Size: m.Length,
		Mode: 0o444, ModTime: time.Unix(0, 0), Gname: p.owner,
	})
	if err != nil {
		panic("a member's header always fits ustar: " + err.Error())
	}
}

// ReadMembers lists a pack as far as its headers are intact. It does not check
// the members' bytes.
func ReadMembers(pack []byte) []Member {
	var members []Member
	rest := bytes.NewReader(pack)
	for reader := tar.NewReader(rest); ; {
		header, err := reader.Next()
		if err != nil {
			return members
		}
		m := Member{Length: header.Size}
		m.Offset, _ = rest.Seek(0, io.SeekCurrent)
		if header.Typeflag != tar.TypeReg || m.Hash.UnmarshalText([]byte(header.Name)) != nil || m.Length > int64(rest.Len()) {
			return members
		}
		members = append(members, m)
	}
}
