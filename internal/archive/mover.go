package archive

import (
	"context"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
)

// Mover is all that the roles do with the bytes of a stored blob.
type Mover interface {
	// Copy reads a blob from its holders, checks it, and writes it to the target.
	// It reports whether the write began. pace may be nil.
	Copy(ctx context.Context, v *fleet.View, b metadb.Blob, target *transfer.Link, pace transfer.Pace) (began bool, err error)
	// Verify rereads one copy.
	Verify(ctx context.Context, link *transfer.Link, b metadb.Blob) error
}

// byteMover is the Mover of real stores.
type byteMover struct{ *Archive }

func (m byteMover) Copy(ctx context.Context, v *fleet.View, b metadb.Blob, target *transfer.Link, pace transfer.Pace) (bool, error) {
	release, err := m.work.Reserve(ctx, b.Size)
	if err != nil {
		return false, err
	}
	defer release()
	buffer, err := m.readWhole(ctx, v, b, v.Reachable)
	if err != nil {
		return false, err
	}
	defer buffer.Release()
	return true, m.write(ctx, target, b, transfer.Write{Buffer: buffer, Pace: pace})
}

func (m byteMover) Verify(ctx context.Context, link *transfer.Link, b metadb.Blob) error {
	_, err := m.reread(ctx, link, b)
	return err
}

func (a *Archive) reread(ctx context.Context, link *transfer.Link, b metadb.Blob) (transfer.Digest, error) {
	release, err := a.checks.Reserve(ctx, b.Size)
	if err != nil {
		return nil, err
	}
	defer release()
	digest, err := link.Reread(ctx, objectOf(b, nil))
	a.learnDigest(b.ID, link.ID, digest)
	return digest, err
}
