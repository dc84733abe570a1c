package gc

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// volume is a number of copies and their bytes.
type volume struct{ copies, bytes int64 }

func (v *volume) add(g metadb.Group, stores policies.Set) {
	v.copies, v.bytes = v.copies+g.Blobs*int64(stores.Len()), v.bytes+g.Bytes*int64(stores.Len())
}

func (v volume) String() string {
	return fleet.Count(v.copies, "copy", "copies") + " (" + humanize.Bytes(uint64(v.bytes)) + ")"
}

// ledger sums up trimmed copies by store and reason.
type ledger []ledgerLine

type ledgerLine struct {
	store, reason string
	volume
}

func (l *ledger) add(store, reason string, more volume) {
	i := slices.IndexFunc(*l, func(line ledgerLine) bool { return line.store == store && line.reason == reason })
	if i < 0 {
		i, *l = len(*l), append(*l, ledgerLine{store: store, reason: reason})
	}
	line := &(*l)[i]
	line.copies, line.bytes = line.copies+more.copies, line.bytes+more.bytes
}

func (l ledger) sentences() (sentences []string) {
	for _, line := range l {
		if line.copies > 0 {
			sentences = append(sentences, fmt.Sprintf("trim %s from %s: %s", line.volume, line.store, line.reason))
		}
	}
	return sentences
}
