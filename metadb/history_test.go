package metadb

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
)

func TestHistoryIsBoundedAndKeepsTheWorst(t *testing.T) {
	db, err := Open(t.Context(), filepath.Join(t.TempDir(), "catalog"), Options{Now: time.Now})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	err = db.Update(t.Context(), func(tx *Tx) {
		now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		for range 800 {
			now = now.Add(24 * time.Hour)
			tx.AddSample(client.Sample{Start: now})
		}
		for second := range 3000 {
			s := client.Sample{Start: now.Add(time.Duration(second) * time.Second), RepairedBytes: 2}
			if second == 1234 {
				s.AtRiskFiles = 7
			}
			tx.AddSample(s)
		}
		tx.AddSample(client.Sample{Start: now.AddDate(10, 0, 0)}) // a clock that is wrong for a moment
		var most int64
		for period, tier := range tiers {
			var peak, repaired int64
			h, _ := tx.History(period, now.Add(3000*time.Second))
			for _, s := range h.Samples {
				peak, repaired = max(peak, s.AtRiskFiles), repaired+s.RepairedBytes
			}
			if most += tier.keep; peak != 7 || repaired != 6000 || int64(len(h.Samples)) > tier.keep {
				t.Errorf("the %s has a peak of %d and %d bytes, in %d samples", period, peak, repaired, len(h.Samples))
			}
		}
		if rows := scalar[int64](tx.Reader, `SELECT count(*) FROM history`); rows > most {
			t.Errorf("%d rows are kept, and not %d", rows, most)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
