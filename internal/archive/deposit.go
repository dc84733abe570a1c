package archive

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// Parcel is a file for Deposit. Its path decides which stores may have its bytes.
type Parcel struct {
	client.FileInfo
	// Open is called only if it has bytes.
	Open func() (io.ReadCloser, error)
}

// Deposit writes parcels to the stores as put would, and then commits what decide
// makes of them. It is given a record with hash and extents for each parcel, in
// order. Unless all could be written, no record changes.
func (a *Archive) Deposit(ctx context.Context, parcels []Parcel, copies int, decide func(m *Amendment, stored []metadb.Record) error) error {
	src := &parcelSource{parcels: parcels}
	defer src.close()
	reply, err := a.put(ctx, client.PutOptions{Copies: copies}, func(p *put) error { return p.next(src) }, client.NoProgress, func(p *put) error {
		if len(p.deposited) < len(parcels) {
			return nil
		}
		if err := p.exclusively(p.ctx, func() error {
			return p.amend(func(m *Amendment) error { return decide(m, p.deposited) })
		}); err != nil {
			return err
		}
		// The records may want more copies than their paths do.
		return p.DB.View(p.ctx, func(r *metadb.Reader) {
			for hash := range p.locked {
				if b, known := r.BlobNamed(hash); known && !b.Journal {
					p.owe(b)
				}
			}
		})
	})
	switch {
	case err != nil:
	case reply.Stopped != "":
		err = errors.New(reply.Stopped)
	case len(reply.Failed) > 0:
		err = fmt.Errorf("%q: %s", reply.Failed[0].Path, reply.Failed[0].Reason)
	}
	return err
}

type parcelSource struct {
	parcels []Parcel
	io.ReadCloser
}

func (s *parcelSource) Next() (info client.FileInfo, err error) {
	if len(s.parcels) == 0 {
		return info, io.EOF
	}
	next := s.parcels[0]
	if s.parcels = s.parcels[1:]; next.Size > 0 {
		if s.ReadCloser, err = next.Open(); err != nil {
			s.ReadCloser = nil
		}
	}
	return next.FileInfo, err
}

func (s *parcelSource) Finish() (client.Trailer, error) {
	s.close()
	return client.Trailer{}, nil
}

func (s *parcelSource) close() {
	if s.ReadCloser != nil {
		_ = s.Close() // it was only read
		s.ReadCloser = nil
	}
}
