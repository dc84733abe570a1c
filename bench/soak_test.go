//go:build linux

package main

import (
	"slices"
	"testing"
)

func TestSoakNoticesWhatAStreamLosesRepeatsOrReorders(t *testing.T) {
	batch := func(id int) (records []string) {
		for n := range batchRecords {
			records = append(records, soakRecord(id, n))
		}
		return records
	}
	one, killed, three := batch(1), batch(2)[:7], batch(3)
	for name, c := range map[string]struct {
		records []string
		sound   bool
	}{
		"whole":             {slices.Concat(one, killed, three), true},
		"killed lands late": {slices.Concat(one, three, killed), true},
		"killed has a hole": {slices.Concat(one, killed[1:], three), false},
		"cut short":         {slices.Concat(one[:batchRecords-1], three), false},
		"lost":              {three, false},
		"repeated":          {slices.Concat(one, one, three), false},
		"reordered":         {slices.Concat(three, one), false},
		"foreign":           {slices.Concat(one, []string{"?"}, three), false},
	} {
		if err := checkBatches(c.records, []int{1, 3}); (err == nil) != c.sound {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSoakTellsALeakFromWarmingUpAndSpikes(t *testing.T) {
	var leaking, steady []float64
	for i := range 100 {
		leaking, steady = append(leaking, 40+float64(i)/2), append(steady, float64(min(4*i, 40)))
	}
	steady[90] = 500
	g := gauge{unit: unitCount, slack: 5}
	if g.judge(leaking).Met || !g.judge(steady).Met {
		t.Errorf("a leak gives %+v, and none %+v", g.judge(leaking), g.judge(steady))
	}
}
