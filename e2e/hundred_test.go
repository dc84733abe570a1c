package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestAHundredStoresSurviveLossesAndRecovery(t *testing.T) {
	var stores []string
	for i := range 100 {
		stores = append(stores, fmt.Sprintf("s%02d", i))
	}
	l := newLab(t, noTrash+`rules: [{name: far, match: ["far/**"], copies: 3, stores: [s63, s64, s70, s98, s99]}, {name: wide, copies: 70}]`, stores...)
	l.fill(kB, "src/far/f", "src/wide")
	l.run(0, "put src /")
	l.stock(kB, "far/removed")
	l.expect(len(l.holders("wide")) == 70, "70 copies", l.holders("wide"))

	// Two holders past the 64th store fail: one loses its blobs, and the other everything.
	held := l.holders("far/f")
	emptied, gone := held[1], held[2]
	l.remove(emptied+"/blobs", gone)
	audit := ask[client.AuditReport](l, 3, "audit")
	l.expect(audit.Missing > 0 && audit.Unreachable > 0, "both losses to be found", audit.Findings)
	l.run(0, "store init", gone)
	l.run(0, "repair")
	l.run(0, "rm far/removed")
	l.expect(ask[client.GCReport](l, 0, "gc --yes").FreedBytes > 0, "gc to delete on those stores")
	l.noTrace(string(l.read("far/removed")), stores...)

	// Releases that take 64 stores stop at the setup, and only there.
	wide := l.grep(`"format":3`, gone)
	l.expect(len(wide) > 0 && slices.Equal(wide, l.grep(`"type":"setup"`, gone)), "just the setups in format 3", wide)

	held = l.holders("far/f")
	l.remove("gems.yaml", "gems.state")
	l.run(anyExit, "recover", gone)
	l.confirmStores()
	l.run(0, "recover")
	l.expect(len(held) == 3 && len(l.holders("wide")) == 70, "every copy to be back", held, l.holders("wide"))
	l.heldBy("far/f", held...)
	l.sound()
	l.returns("far", "src/far")
	l.returns("wide", "src/wide")
}
