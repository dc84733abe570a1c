package metadb

import (
	"time"

	"github.com/gems-archive/gems/client"
)

// tier keeps so many steps of so many seconds.
type tier struct{ step, keep int64 }

var tiers = map[client.Period]tier{
	client.LastHour: {60, 60}, client.LastDay: {600, 144}, client.LastWeek: {3600, 168},
	client.LastMonth: {4 * 3600, 180}, client.LastYear: {2 * 86400, 183},
}

// window gives the starts of the first and the last step that are kept at some time.
func (t tier) window(now time.Time) (first, last int64) {
	last = now.Unix() - now.Unix()%t.step
	return last - (t.keep-1)*t.step, last
}

// AddSample merges what was seen at s.Start into the step of each period, and drops the steps that have aged out.
func (tx *Tx) AddSample(s client.Sample) {
	for _, t := range tiers {
		first, last := t.window(s.Start)
		tx.exec(`INSERT INTO history VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
			degraded = max(degraded, excluded.degraded), unavailable = max(unavailable, excluded.unavailable), at_risk = max(at_risk, excluded.at_risk),
			repaired = repaired + excluded.repaired, unverified = max(unverified, excluded.unverified)`,
			t.step, last, s.DegradedFiles, s.UnavailableFiles, s.AtRiskFiles, s.RepairedBytes, s.UnverifiedSeconds)
		// By count and not by age, so that a clock that leaps ahead does not wipe the past.
		tx.exec(`DELETE FROM history WHERE step = ?1 AND start < min(?2, (SELECT start FROM history WHERE step = ?1 ORDER BY start DESC LIMIT 1 OFFSET ?3))`,
			t.step, first, t.keep-1)
	}
}

// History returns the period that ends now, and whether there is such a period.
func (r *Reader) History(period client.Period, now time.Time) (client.History, bool) {
	t, known := tiers[period]
	if !known {
		return client.History{}, false
	}
	first, last := t.window(now)
	h := client.History{From: time.Unix(first, 0).UTC(), To: now.UTC(), StepSeconds: float64(t.step), Samples: []client.Sample{}}
	var s client.Sample
	var start int64
	r.each(`SELECT start, degraded, unavailable, at_risk, repaired, unverified FROM history WHERE step = ? AND start BETWEEN ? AND ? ORDER BY start`,
		[]any{t.step, first, last}, func() {
			s.Start = time.Unix(start, 0).UTC()
			h.Samples = append(h.Samples, s)
		}, &start, &s.DegradedFiles, &s.UnavailableFiles, &s.AtRiskFiles, &s.RepairedBytes, &s.UnverifiedSeconds)
	return h, true
}
