package access

import (
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestOnlyTheLatestFailedRunsAreRemembered(t *testing.T) {
	const again, last = 1, 3 * keepFailedRuns
	var failed failedRuns
	for id := client.FileID(2); id <= last; id++ {
		failed.add(again, client.Step{})
		failed.add(id, client.Step{})
	}
	for id, want := range map[client.FileID]bool{again: true, last - keepFailedRuns + 1: false, last - keepFailedRuns + 2: true, last: true} {
		if run, found := failed.find(id); found != want || found && run.ID != id {
			t.Errorf("run %d: found %v as %d, want %v", id, found, run.ID, want)
		}
	}
}
