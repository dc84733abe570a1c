package e2e

import (
	"crypto/md5"
	"fmt"
	"strings"
	"testing"
)

func TestStatusOfManyStoresEndsWithItsVerdict(t *testing.T) {
	var stores []string
	for i := range 14 {
		stores = append(stores, fmt.Sprintf("s%02d", i))
	}
	l := newLab(t, twoCopies, stores...)
	l.stock(kB, "f")
	lines := strings.Split(strings.TrimSpace(l.run(0, "status").says("s11 and 2 more are on one file system").stdout.String()), "\n")
	l.expect(lines[0] == lines[len(lines)-1], "the verdict at both ends", lines)
}

func TestPutCountsUnderARuleOnlyWhatItStored(t *testing.T) {
	l := newLab(t, `rules: [{name: raw, copies: 2}]`, "a", "b")
	l.serve()
	l.write("src/good", []byte("good"))
	l.write("src/bad", []byte("bad"))
	l.write("sums", fmt.Appendf(nil, "%x  good\n%[1]x  bad\n", md5.Sum([]byte("good"))))
	for _, flags := range []string{" --dry-run", "", ""} {
		l.run(1, "put src p --manifest sums"+flags).says("1 file (", "1 file under rule raw")
	}
}

func TestRepairSaysWhenItCopiedOnlyJournalEntries(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b", "c")
	l.unplug("c")
	l.stock(kB, "f")
	l.replug("c")
	l.run(0, "repair").says("of journal entries").omits("of data")
}

func TestKeyNamedLikeABuiltInFieldIsNotSuggestedForItself(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.run(0, "match", "meta.size > 3").says("for the file's own size, write just size").omits("did you mean")
}
