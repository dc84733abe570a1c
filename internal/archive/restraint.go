package archive

import (
	"context"
	"syscall"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
)

// Restraint marks a caller who may change files but is no operator.
type Restraint struct {
	// Local says that the kernel vouches for UID and GID.
	Local    bool
	UID, GID uint32
}

type restraintKey struct{}

// Restrain marks the context of a call.
func Restrain(ctx context.Context, r Restraint) context.Context {
	return context.WithValue(ctx, restraintKey{}, r)
}

// dropSetID clears the bits with which a file, once root has got it, would run as someone other than the caller.
func dropSetID(ctx context.Context, f *client.FileInfo) {
	r, restrained := ctx.Value(restraintKey{}).(Restraint)
	if !restrained || f.Kind == client.KindFolder {
		return
	}
	if !r.Local || f.UID != r.UID {
		f.Mode &^= syscall.S_ISUID
	}
	if !r.Local || f.GID != r.GID {
		f.Mode &^= syscall.S_ISGID
	}
}

// checkNotWeakened refuses a restrained caller's move of a file to a rule that keeps it less safely.
func checkNotWeakened(ctx context.Context, v *fleet.View, f *metadb.Record, to client.Path) error {
	if ctx.Value(restraintKey{}) == nil || f.Kind == client.KindFolder {
		return nil
	}
	demand := f.Demand()
	old := v.Need(demand)
	if demand.Rule = ruleOf(v.Rules, to, f.Kind); demand.Rule == f.Rule {
		return nil
	}
	evicts := func(name string) bool { return f.Made.Recipe != 0 && (&Survey{View: v}).Rule(name).Evict }
	if next := v.Need(demand); next.Copies < old.Copies || next.MinCopies < old.MinCopies || next.Sites < old.Sites ||
		next.Derivable && !old.Derivable || next.PoolOnly && !old.PoolOnly || evicts(demand.Rule) && !evicts(f.Rule) {
		return client.Errorf(client.CodeDenied, "%s may not move %q from rule %s to rule %s, which keeps it less safely; ask an admin to move it",
			client.Caller(ctx), f.Path, f.Rule, demand.Rule)
	}
	return nil
}
