package journal

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gems-archive/gems/internal/blob"
)

// Folder holds the entries on a store.
const Folder = "journal/"

// Version orders entries. Recovery opens a new epoch; gaps are normal.
type Version struct {
	Epoch int64 `json:"epoch"`
	Seq   int64 `json:"seq"`
}

// Name identifies an entry, and is its object's name.
type Name struct {
	Version
	Hash blob.Hash
}

func (n Name) String() string {
	return fmt.Sprintf("%s%06d-%012d-%s", Folder, n.Epoch, n.Seq, n.Hash)
}

// Compare orders entries as their names sort. The hash breaks a tie between two
// controllers.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Epoch, other.Epoch), cmp.Compare(n.Seq, other.Seq), slices.Compare(n.Hash[:], other.Hash[:]))
}

// ParseName is the reverse of String.
func ParseName(object string) (Name, bool) {
	// Every change begins by parsing each store's names, and Sscanf would take most of that time.
	epoch, rest, _ := strings.Cut(strings.TrimPrefix(object, Folder), "-")
	seq, hash, _ := strings.Cut(rest, "-")
	var n Name
	// What is no number comes out as zero, or is not spelled as String spells it.
	n.Epoch, _ = strconv.ParseInt(epoch, 10, 64)
	n.Seq, _ = strconv.ParseInt(seq, 10, 64)
	ok := len(epoch) == 6 && len(seq) == 12 && n.Hash.UnmarshalText([]byte(hash)) == nil
	return n, ok && n.Epoch > 0 && n.Seq > 0 && n.String() == object
}

// Span is a run of versions in one epoch, both ends included.
type Span struct {
	Epoch int64 `json:"epoch"`
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Spans is a set of versions, sorted and without overlaps once merged.
type Spans []Span

// Only is the set of one version.
func Only(v Version) Spans { return Spans{{Epoch: v.Epoch, First: v.Seq, Last: v.Seq}} }

// Merge returns the union of the sets.
func Merge(sets ...Spans) Spans {
	all := slices.Concat(sets...)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.First, b.First)) })
	var merged Spans
	for _, s := range all {
		if n := len(merged) - 1; n >= 0 && merged[n].Epoch == s.Epoch && s.First <= merged[n].Last+1 {
			merged[n].Last = max(merged[n].Last, s.Last)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// Has reports whether a merged set holds v.
func (spans Spans) Has(v Version) bool {
	i, _ := slices.BinarySearchFunc(spans, v, func(s Span, v Version) int {
		return cmp.Or(cmp.Compare(s.Epoch, v.Epoch), cmp.Compare(s.Last, v.Seq))
	})
	return i < len(spans) && spans[i].Epoch == v.Epoch && spans[i].First <= v.Seq
}
