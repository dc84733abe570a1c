package archive

import (
	"testing"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

// readersOf seats readers on stores 1 and up, beside store 0, which has the blobs.
func readersOf(s *swarms, readers, blobs int, swarming bool) (seats []*seat) {
	v := &fleet.View{World: policies.World{Known: policies.Below(readers + 1), Reachable: policies.Below(readers + 1)}}
	var wanted []*wantedBlob
	for id := range metadb.BlobID(blobs) {
		wanted = append(wanted, &wantedBlob{Blob: metadb.Blob{ID: id, Size: blob.TargetSize, Holding: policies.Holding{Good: policies.Only(0)}}})
	}
	for store := range policies.StoreID(readers) {
		seats = append(seats, s.join(v, store+1, wanted, swarming))
	}
	return seats
}

func startAll(seats []*seat, patient bool) (turns []*swarmTurn) {
	for _, at := range seats {
		if turn, _ := at.choose(patient); turn != nil {
			turns = append(turns, turn)
		}
	}
	return turns
}

func TestReadersStartAtDifferentBlobs(t *testing.T) {
	started := map[metadb.BlobID]bool{}
	for _, turn := range startAll(readersOf(new(swarms), 5, 8, true), true) {
		started[turn.ID] = true
	}
	if len(started) != 5 {
		t.Fatalf("five readers began with %v", started)
	}
}

func TestABlobsHoldersDouble(t *testing.T) {
	var s swarms
	seats, lacking := readersOf(&s, 7, 1, true), 7
	for _, want := range []int{1, 2, 4} {
		turns := startAll(seats, true)
		if len(turns) != want || turns[0].readers != lacking {
			t.Fatalf("%d copies began for %d readers, want %d for %d", len(turns), turns[0].readers, want, lacking)
		}
		for _, turn := range turns {
			turn.end(true)
			lacking--
		}
	}
	for _, at := range seats {
		at.leave()
	}
	if len(s.by) != 0 {
		t.Fatalf("%d swarms are left", len(s.by))
	}
}

func TestNobodyWaitsWithoutSwarmingOrPatience(t *testing.T) {
	for _, swarming := range []bool{false, true} {
		if turns := startAll(readersOf(new(swarms), 4, 1, swarming), !swarming); len(turns) != 4 {
			t.Errorf("with swarming %t, %d of 4 began", swarming, len(turns))
		}
	}
}
