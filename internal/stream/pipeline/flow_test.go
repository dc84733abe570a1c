package pipeline

import (
	"context"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/stream/stage"
)

func TestMain(m *testing.M) {
	executor.Main()
	os.Exit(m.Run())
}

// numbers is a source of 0 to 3, in spans of two.
func numbers(_ context.Context, from mark, emit emitFunc) error {
	var entries []entry
	for n := from.Part; n < 4; n++ {
		entries = append(entries, entry{Item: stage.Item{Data: []byte(strconv.Itoa(n)), Landmark: n%2 == 1}, after: mark{Part: n + 1}})
	}
	return emit(entries)
}

func TestAFlowResumesFromEveryMarkWithExactlyTheRest(t *testing.T) {
	if err := executor.CanConfine(t.Context()); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	sh := func(each client.StageUnit, script string) client.Stage {
		return client.Stage{Name: string(each), Each: each, Command: []string{"sh", "-c", script}}
	}
	twice := "sed p"
	for name, c := range map[string]struct {
		stages []client.Stage
		want   []string
	}{
		"items, then spans":    {[]client.Stage{sh(client.EachItem, twice+" | grep -v 1"), sh(client.EachSpan, "sort -r")}, []string{"0", "0", "3", "3", "2", "2"}},
		"spans, then batches":  {[]client.Stage{sh(client.EachSpan, "sort -r"), sh(client.EachBatch, "cat")}, []string{"1", "0", "3", "2"}},
		"batches, then a sum":  {[]client.Stage{sh(client.EachBatch, "grep -v 0"), sh(client.EachStream, "awk '{ print s += $1 } END { print NR }'")}, []string{"1", "3", "6", "3"}},
		"a filter, then items": {[]client.Stage{sh(client.EachStream, "head -n 2"), sh(client.EachItem, twice)}, []string{"0", "0", "1", "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			r := &run{
				Record: &Record{Spec: client.PipelineSpec{Stages: c.stages}, Format: client.FormatLines}, dir: dir, scratch: stage.Scratch(dir), log: logIn(dir), placer: newPlacer(),
				runner: &stage.Runner{Executor: executor.New(executor.Options{}), Scratch: stage.Scratch(dir)},
				env:    &Env{NoRoom: func(int64) string { return "" }, Hosts: func([]client.Path) []Host { return []Host{{Name: Controller}} }},
			}
			groups, _ := r.plan(time.Minute)
			// rest returns the items after a mark, and how many come before each later mark.
			rest := func(stored string) (items []string, marks map[string]int) {
				var from mark
				marks = map[string]int{}
				if err := json.Unmarshal([]byte(stored), &from); err != nil {
					t.Fatal(err)
				}
				if err := r.connect(numbers, groups)(t.Context(), from, func(entries []entry) error {
					for _, e := range entries {
						if !e.tick {
							items = append(items, string(e.Data))
						}
						text, _ := json.Marshal(e.after)
						marks[string(text)] = len(items)
					}
					return nil
				}); err != nil {
					t.Fatal(stored, err)
				}
				return items, marks
			}
			_, marks := rest("{}")
			marks["{}"] = 0
			for stored, before := range marks {
				if got, _ := rest(stored); !slices.Equal(got, c.want[before:]) {
					t.Errorf("after %s came %q, and not %q", stored, got, c.want[before:])
				}
			}
		})
	}
}
