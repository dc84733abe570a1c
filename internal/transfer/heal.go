package transfer

import (
	"context"
	"slices"

	"github.com/gems-archive/gems/internal/blob"
)

const (
	// maxDamaged bounds the copies that are held at once while healing.
	maxDamaged = 3
	// maxGuesses bounds the combinations that are hashed.
	maxGuesses = 512
	// Differences closer together than this count as one spot of damage.
	spotGap = 512
)

// Heal rebuilds a blob whose every copy is damaged, each in other places. It
// returns nil if it cannot.
func Heal(ctx context.Context, damaged []*Link, r Range, hash blob.Hash) *blob.Buffer {
	var copies [][]byte
	for _, link := range ByPromise(damaged) {
		if len(copies) == maxDamaged {
			break
		}
		if b, err := link.Read(ctx, r); err == nil {
			defer b.Release()
			copies = append(copies, b.Data[:min(int64(len(b.Data)), r.Length)])
		}
	}
	healed := blob.NewBuffer(int(r.Length))
	if !splice(copies, healed.Data, hash) {
		healed.Release()
		return nil
	}
	return healed
}

// splice fills out from the copies, which it may change, so that it has the hash.
func splice(copies [][]byte, out []byte, hash blob.Hash) bool {
	// A copy that was cut short borrows its end from the longest.
	slices.SortStableFunc(copies, func(a, b []byte) int { return len(b) - len(a) })
	if len(copies) == 0 || len(copies[0]) != len(out) {
		return false
	}
	for i, c := range copies {
		copies[i] = append(c, copies[0][len(c):]...)
	}
	shareMembers(copies)
	copy(out, copies[0])
	if len(copies) == maxDamaged {
		for i := range out {
			a, b, c := copies[0][i], copies[1][i], copies[2][i]
			out[i] = a&b | a&c | b&c
		}
		if blob.Sum(out) == hash {
			return true
		}
	}
	spots := differences(copies)
	guesses := 1
	for range spots {
		if guesses *= len(copies); guesses > maxGuesses {
			return false
		}
	}
	for guess := range guesses {
		for _, s := range spots {
			copy(out[s.start:s.end], copies[guess%len(copies)][s.start:s.end])
			guess /= len(copies)
		}
		if blob.Sum(out) == hash {
			return true
		}
	}
	return false
}

// shareMembers gives every copy of a pack each member that is intact in any.
func shareMembers(copies [][]byte) {
	for _, listed := range copies {
		for _, m := range blob.ReadMembers(listed) {
			for _, c := range copies {
				if data, ok := m.In(c, 0); ok {
					for _, other := range copies {
						copy(other[m.Offset:], data)
					}
					break
				}
			}
		}
	}
}

type spot struct{ start, end int }

// differences finds where the copies disagree. A spot ends where they agree for
// a while.
func differences(copies [][]byte) []spot {
	var spots []spot
	for i, b := range copies[0] {
		if !slices.ContainsFunc(copies[1:], func(c []byte) bool { return c[i] != b }) {
			continue
		}
		if n := len(spots) - 1; n >= 0 && i-spots[n].end < spotGap {
			spots[n].end = i + 1
		} else {
			spots = append(spots, spot{i, i + 1})
		}
	}
	// Single flipped bytes near each other may belong to different copies.
	if len(spots) == 1 && spots[0].end-spots[0].start > 1 {
		s := spots[0]
		return []spot{{s.start, s.start + 1}, {s.start + 1, s.end - 1}, {s.end - 1, s.end}}
	}
	return spots
}
