package metadb

import (
	"path/filepath"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestTheOldestEventsMakeWay(t *testing.T) {
	db := openAt(t, filepath.Join(t.TempDir(), "catalog.db"), Options{})
	var events []client.Event
	if err := db.Update(t.Context(), func(tx *Tx) {
		for _, action := range []string{"first", "second"} {
			tx.Log(Event{Event: client.Event{Action: action}})
		}
		// As if the log had filled up since.
		tx.exec(`INSERT INTO events VALUES (?, 0, '', 'filler', NULL, 0, 0, NULL, '', '')`, MaxEvents)
		tx.Log(Event{Event: client.Event{Action: "last"}})
		events = tx.Events("", 10)
	}); err != nil {
		t.Fatal(err)
	}
	if len(events) != 3 || events[0].Action != "second" || events[2].Action != "last" {
		t.Errorf("the log has %+v", events)
	}
}
