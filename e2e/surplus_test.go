package e2e

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestGCTrimsWhatDfAndTheDryRunSaid(t *testing.T) {
	stores := []string{"a", "b", "c", "d"}
	const settings = noTrash + "rules: [{name: junk, match: [junk], copies: 1, stores: [b]}, {name: all, copies: %d}]"
	l := newLab(t, fmt.Sprintf(settings, 4), stores...)
	// There are several batches, each of which leaves another store the fullest.
	for _, name := range numbered("f", 40) {
		l.stock(kB, name)
	}
	// This makes b the fullest only until gc has swept it.
	l.stock(100*kB, "junk")
	l.run(0, "rm junk")
	l.configure(fmt.Sprintf(settings, 2), stores...)

	want := map[string]int64{}
	for _, s := range ask[client.Usage](l, 0, "df").Stores {
		want[s.Name] = l.bytesIn(s.Name+"/blobs") - s.SurplusBytes - s.ReclaimableBytes
	}
	planned := ask[client.GCReport](l, 0, "gc --dry-run")
	done, left := ask[client.GCReport](l, 0, "gc --yes"), map[string]int64{}
	for _, name := range stores {
		left[name] = l.bytesIn(name + "/blobs")
	}
	l.expect(maps.Equal(left, want), "the stores to lose what df said", left, want)
	l.expect(len(done.Plan) == 2, "two stores to be reported", done)
	for _, sentence := range done.Plan {
		l.expect(slices.Contains(planned.Plan, sentence), "it to have been planned", sentence, planned.Plan)
	}
	l.sound()
}

func TestGCReportsOnlyTheCopiesThatWent(t *testing.T) {
	l := newLab(t, "rules: [{name: all, copies: 3}]", "a", "b", "c")
	l.stock(kB, "rotten")
	l.configure("rules: [{name: all, copies: 2}]", "a", "b", "c")
	l.rotIn("rotten", "b", "c")
	planned := ask[client.GCReport](l, 0, "gc --dry-run")
	done := ask[client.GCReport](l, 0, "gc --yes")
	l.expect(len(planned.Plan) == 1 && len(done.Plan) == 0, "the unsafe plan to be neither followed nor reported", planned, done)
	l.heldBy("rotten", "a")
}

func TestDoctorOfManyStoresStaysInBoundedMemory(t *testing.T) {
	l := newLab(t, "", numbered("s", 64)...)
	status := fmt.Sprintf("/proc/%d/status", l.serve().cmd.Process.Pid)
	peak := func() (kib int) {
		text, err := os.ReadFile(status)
		if err != nil {
			t.Skip("the peak memory of a process cannot be read here:", err)
		}
		_, field, _ := strings.Cut(string(text), "VmHWM:")
		_, err = fmt.Sscan(field, &kib)
		l.must(err)
		return kib
	}
	before := peak()
	for _, s := range ask[client.DoctorReport](l, anyExit, "doctor").Stores {
		l.expect(s.ReadBytesPerSecond > 0, "every store to have its turn", s)
	}
	grown := (peak() - before) >> 10
	t.Logf("it grew by %d MiB", grown)
	l.expect(grown < 64*4, "less memory than a probe for each store", grown)
}
