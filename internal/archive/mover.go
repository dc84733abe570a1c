package archive

import (
	"context"
	"errors"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// ErrOverBudget: the copy was not made because of what it would cost, which is no fault of the blob's.
var ErrOverBudget = errors.New("the budget does not cover this copy")

// Mover is all that the roles do with the bytes of a stored blob.
type Mover interface {
	// Copy reads a blob from its holders, checks it, and writes it to the target.
	Copy(ctx context.Context, v *fleet.View, job CopyJob) (Delivery, error)
	// Verify rereads one copy.
	Verify(ctx context.Context, link *transfer.Link, b metadb.Blob) error
}

// Delivery is how a copy was made, or failed.
type Delivery struct {
	// Began says that something may have been written, and Unsure that this may
	// be so whatever the error says.
	Began, Unsure bool
	// Way tells the log how it went, unless that was through this host.
	Way string
}

// OnlyOnNodes reports whether data lies only on nodes' own disks and has lost no
// copy, as after a put with --first-copy there. Its other copies give way to readers.
func OnlyOnNodes(v *fleet.View, h policies.Holding) bool {
	for id := range h.Good.All() {
		if v.Member(id).Config.Node == "" {
			return false
		}
	}
	return !h.Good.Empty() && !h.Journal && !h.Boosted && h.Missing.Union(h.Corrupt).Union(h.Unreadable).Union(h.Good.Without(v.Reachable)).Empty()
}

// byteMover is the Mover of real stores.
type byteMover struct{ *Archive }

// stream copies a blob through this host, and reports whether the write began.
func (m byteMover) stream(ctx context.Context, v *fleet.View, b metadb.Blob, target *transfer.Link, pace transfer.Pace) (bool, error) {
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
