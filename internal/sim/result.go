package sim

import (
	"context"
	"math"
	"time"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
	"github.com/gems-archive/gems/replicator"
)

// Result is what a run came to. Times are virtual, and count from its start.
type Result struct {
	Scenario string         `json:"scenario"`
	Priority policies.Order `json:"priority"`
	Seed     uint64         `json:"seed"`

	Files              int64 `json:"files"`
	IrreplaceableFiles int64 `json:"irreplaceable_files"`
	Bytes              int64 `json:"bytes"`

	// LostByWave has the irreplaceable files that each failure newly destroyed.
	LostByWave []int64 `json:"lost_by_wave"`
	Waves      []Wave  `json:"waves"`

	Copies      int64 `json:"copies"`
	CopiedBytes int64 `json:"copied_bytes"`
	// Wasted copies stood in for ones that were only out of reach for a while.
	WastedCopies int64 `json:"wasted_copies"`
	WastedBytes  int64 `json:"wasted_bytes"`
	// AbandonedBytes were sent for copies that were given up.
	AbandonedBytes int64 `json:"abandoned_bytes"`
	TrimmedCopies  int64 `json:"trimmed_copies"`

	// The times to safety run from the last failure until all the files that
	// survived it, or the irreplaceable ones, meet their rules. They are null if the run ended before.
	SecondsToSafety              *float64 `json:"seconds_to_safety"`
	IrreplaceableSecondsToSafety *float64 `json:"irreplaceable_seconds_to_safety"`
	// Stopped says that the scenario ended the run before repairs had settled.
	Stopped bool `json:"stopped"`

	// FirstCopies shows how repairs began, in order.
	FirstCopies []Copy   `json:"first_copies"`
	End         Sample   `json:"end"`
	Timeline    []Sample `json:"timeline"`
}

// Wave is how a failure of the scenario went.
type Wave struct {
	Kind   config.FailureKind `json:"kind"`
	Stores []string           `json:"stores"`
	// AtSeconds is when it first struck, or null if the run ended before.
	AtSeconds     *float64 `json:"at_seconds"`
	DerivableLost int64    `json:"derivable_lost"`
}

// Copy is a copy as it began.
type Copy struct {
	Rule  string `json:"rule"`
	Bytes int64  `json:"bytes"`
	// CopiesLeft counts the blob's good copies in reach.
	CopiesLeft int    `json:"copies_left"`
	Target     string `json:"target"`
}

func (r *run) noteStart(j replicator.Job) {
	const listed = 20
	if len(r.result.FirstCopies) < listed {
		r.result.FirstCopies = append(r.result.FirstCopies, Copy{j.Blob.Demands[0].Rule, j.Blob.Size, j.Score.Copies, r.Stores[j.Target].Name})
	}
}

// Sample is one moment of a run.
type Sample struct {
	Seconds float64 `json:"seconds"`
	Tally
	// MeanPriority is in the order's own points, over all blobs. One that needs no repair has none.
	MeanPriority float64 `json:"mean_priority"`
}

func (result *Result) count(done replicator.Result, sent int64, spare bool) {
	if done.Err != nil {
		result.AbandonedBytes += sent
		return
	}
	result.Copies, result.CopiedBytes = result.Copies+1, result.CopiedBytes+done.Written
	if spare {
		result.WastedCopies, result.WastedBytes = result.WastedCopies+1, result.WastedBytes+done.Written
	}
}

// watchSafety notes when the files first are safe after the latest failure.
func (r *run) watchSafety() {
	note := func(seconds **float64, atRisk int64) {
		if atRisk > 0 {
			*seconds = nil
		} else if *seconds == nil {
			*seconds = new(r.now.Sub(r.lastStrike).Seconds())
		}
	}
	note(&r.result.SecondsToSafety, r.tally.AtRisk)
	note(&r.result.IrreplaceableSecondsToSafety, r.tally.IrreplaceableAtRisk)
}

// steps is about how many samples a curve needs to look smooth.
const steps = 20

// sampleIfDue samples as time passes, and sooner while the files at risk change fast.
func (r *run) sampleIfDue(ctx context.Context) error {
	if r.due(r.sampleAt) {
		r.news = true
	} else if math.Abs(float64(r.tally.AtRisk-r.result.End.AtRisk)) <= float64(r.result.Files)/steps {
		return nil
	}
	return r.sample(ctx)
}

func (r *run) sample(ctx context.Context) error {
	// The run lasts at least as long as it has, and as its missing bytes take.
	span := min(r.elapsed()+float64(r.tally.MissingBytes)/float64(r.Bandwidth), r.Duration.Seconds())
	r.sampleAt = r.now.Add(max(time.Duration(span/steps*float64(time.Second)), time.Second))
	if r.sampleAt = r.soonest(r.sampleAt, r.epoch.Add(r.RepairFrom), r.graceEnds); len(r.flights) == 0 && r.tally.AtRisk == 0 {
		r.sampleAt = time.Time{}
	}
	s := Sample{Seconds: r.elapsed(), Tally: r.tally}
	err := r.archive.DB.View(ctx, func(catalog *metadb.Reader) {
		if r.tally.AtRisk > 0 {
			s.MeanPriority = replicator.MeanPriority(r.archive.Fleet.ViewIn(catalog), catalog.Groups())
		}
	})
	if len(r.result.Timeline) == 0 || s != r.result.End {
		r.result.End, r.result.Timeline = s, append(r.result.Timeline, s)
	}
	return err
}

func (r *run) conclude(ctx context.Context) (Result, error) {
	if r.result.End.Seconds == r.elapsed() && r.result.End.Tally == r.tally {
		return r.result, nil
	}
	err := r.sample(ctx)
	return r.result, err
}
