package proof

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/policies"
)

func TestMain(m *testing.M) {
	executor.Main()
	os.Exit(m.Run())
}

func (l *lab) makeTwice() error {
	step := client.Step{Command: []string{"sh", "-c", "cat in in >out/twice; echo done"}, Inputs: []client.Path{"in"}, Outputs: []client.Path{"out/twice"}}
	runs, err := l.Make(ctx, client.RunRequest{Steps: []client.Step{step}}, quiet)
	if err == nil && runs[0].Error != "" {
		err = errors.New(runs[0].Error)
	}
	return err
}

func (l *lab) evict() error { return errorOf(l.Plan(ctx, client.PlanRequest{Apply: true}, quiet)) }

func (l *lab) pin() error {
	report, err := l.Pin(ctx, client.PinRequest{Path: "out/twice"}, quiet)
	if err == nil && len(report.Failed) > 0 {
		err = errors.New(report.Failed[0].Reason)
	}
	return err
}

func (l *lab) checkTwice(input []byte) client.State {
	l.t.Helper()
	f := must(l.Where(ctx, client.WhereRequest{Path: "out/twice"}))(l)
	l.check(l.Fetch(ctx, client.FetchRequest{Files: []client.Wanted{{ID: f.ID}}}, func(pieces []client.Piece) error {
		if !bytes.Equal(pieces[0].Data, bytes.Repeat(input, 2)) {
			return fmt.Errorf("the %s file gave %d bytes: %s", f.State, len(pieces[0].Data), pieces[0].Lost)
		}
		return nil
	}))
	return f.State
}

// Wherever a run, an eviction or a return from one crashes, the output can be read,
// also once its input has expired and the catalog is lost.
func TestCrashAtEveryStepOfARecipe(t *testing.T) {
	results := policies.Rule{Name: "out", Match: []string{"out/**"}, Copies: 2, MinCopies: 2, Sites: 1, Evict: true, HostPrograms: true}
	origin, empty := newLab(t, 2, results, rule("rest", 2)), emptyCatalog(t)
	input := origin.file("in", 100)
	origin.store(input)
	for _, stage := range []struct {
		name    string
		command func(*lab) error
		state   client.State
	}{{"run", (*lab).makeTwice, client.Healthy}, {"evict", (*lab).evict, client.Evicted}, {"pin", (*lab).pin, client.Healthy}} {
		catalog := origin.backup()
		t.Run(stage.name, func(t *testing.T) {
			// A write that took effect and then failed leaves more behind than one that never began.
			for at, fired := 0, true; fired; at++ {
				l, wire := origin.fork(t, catalog), &tripwire{crash: true, after: true, at: at}
				l.start()
				l.inject(wire.hook(l))
				if failure := stage.command(l); wire.fired == "" {
					l.check(failure)
					if fired = false; at < 5 {
						t.Errorf("only %d faults fired", at)
					}
				}
				l.restart()
				must(l.Audit(ctx, client.AuditRequest{}, quiet))(l)
				if stage.name == "run" {
					l.check(l.makeTwice())
				}
				must(l.Remove(ctx, client.RemoveRequest{Path: "in"}))(l)
				l.wait(100)
				must(l.Repair(ctx, client.RepairRequest{Now: true}, quiet))(l)
				must(l.GC(ctx, client.GCRequest{Yes: true}, quiet))(l)
				if state := l.checkTwice(input.data); !fired && state != stage.state {
					t.Errorf("with no fault the file is %s", state)
				}
				l.recoverFrom(empty)
				must(l.Approve(ctx, client.ApproveRequest{All: true}))(l)
				l.checkTwice(input.data)
				l.stop()
			}
		})
		origin.check(stage.command(origin))
		origin.wait(1)
	}
}
