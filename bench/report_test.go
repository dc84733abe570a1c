//go:build linux

package main

import (
	"errors"
	"strings"
	"testing"
)

func timedEntrant(name string, seconds ...float64) *entrant {
	return &entrant{name: name, seconds: map[task][]float64{taskPut: seconds}, failures: map[task]error{}}
}

func TestCompareAppliesTheRule(t *testing.T) {
	for _, c := range []struct {
		gems, floor, value float64
		verdict            string
	}{
		{gems: 2, floor: 1, value: 2, verdict: "yes"},
		{gems: 2.5, floor: 2, value: 1.6, verdict: "yes, by floor"},
		{gems: 2.5, floor: 1.9, value: 1.6, verdict: "**no**"},
	} {
		field := []*entrant{
			timedEntrant(nameGems, c.gems), timedEntrant(nameGemsd, 0.1), timedEntrant(nameFloor, c.floor),
			timedEntrant("rclone", 9), timedEntrant("restic", 1, 30, 4),
		}
		if r := compare("", taskPut, field[0], field); r.Value != c.value || r.verdict() != c.verdict {
			t.Errorf("%+v gave %v, %s", c, r.Value, r.verdict())
		}
	}
}

func TestAFailedPeerIsNoWin(t *testing.T) {
	field := []*entrant{timedEntrant(nameGems, 1), timedEntrant("rclone", 9), timedEntrant("restic")}
	field[2].failures[taskPut] = errors.New("broken")
	if r := compare("", taskPut, field[0], field); r.Met || r.Error == "" {
		t.Errorf("got %+v", r)
	}
}

func TestRowTakesItsWorstCase(t *testing.T) {
	speed := row{Unit: unitSpeedUp}
	speed.add(result{Value: 3, Unit: unitSpeedUp, Met: true})
	speed.add(atMost("", 1, maxBitFlipMiB, nil))
	speed.add(result{Value: 2.5, Unit: unitSpeedUp, Met: true})
	if speed.Value != 2.5 || !speed.Met {
		t.Errorf("got %+v", speed)
	}
	memory := row{Unit: unitMiB}
	for _, peak := range []float64{100, 600, 200} {
		memory.add(atMost("", peak, goalMemoryMiB, nil))
	}
	if memory.Value != 600 || memory.Met {
		t.Errorf("got %+v", memory)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"--only put,putt":                 `"putt"`,
		"--peers rsync":                   `"rsync"`,
		"--runs 0":                        "--runs",
		"--case tree":                     "--extra",
		"--only audit --case large":       `"large"`,
		"--only recover --case small-dir": `"small-dir"`,
	} {
		if _, err := parseOptions(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", args, err)
		}
	}
}
