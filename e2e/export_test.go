package e2e

import (
	"os"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/tooltest"
)

func TestDataLeavesAndArrivesWithItsChecksums(t *testing.T) {
	l := newLab(t, listenOnLoopback, "a", "b")
	tooltest.Run(t, l.dir, "sh", "-ec", `mkdir in; cd in; echo one >good; echo two >gone; head -c 20000000 /dev/zero >large
		md5sum good gone large >../list; rm gone; echo >>large; echo three >stray`)
	ann := l.serveRemotely().visitor("ann", "--rights write")
	ann.run(1, "put in raw --manifest list").says("raw/large: has the MD5", "raw/gone: is listed", "raw/stray: is in no list",
		"Of 3 listed files: 1 matched, 1 mismatched, 1 missing.", "In no list, and left out: 1 file.")
	l.lists("ls -r", "raw/good")

	tooltest.Run(t, l.dir, "sh", "-ec", "cd in; echo two >gone; head -c 20000000 /dev/zero >large")
	ann.run(0, "put in raw --manifest list --store-unlisted").says("not checked: raw/stray", "3 new, 1 unchanged")

	sums := ann.run(0, "export raw").stdout.String()
	l.must(os.WriteFile(l.path("sums"), []byte(sums), 0o644))
	tooltest.Run(t, l.path("in"), "sha256sum", "--check", "--strict", "../sums")
	l.expect(ask[map[string]any](l, 0, "export raw")["manifest"] == sums, "the same manifest under --json")

	l.run(1, "export nothing --bag bag")
	bag := ask[client.BagReport](ann.lab, 0, "export raw --bag bag")
	l.expect(bag.Finished && bag.Files == 4, "a bag of four files", bag)
	l.run(0, "put bag/data again --manifest bag").says("4 listed files: 4 matched, 0 mismatched")
	tooltest.Run(t, l.dir, "bagit.py", "--validate", "bag")
}
