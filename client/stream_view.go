package client

import (
	"cmp"
	"time"
)

// View is what is made of a stream's records, next to the data. The zero View changes nothing.
// Periods are those of the stream's time, and are counted from 1970 in UTC.
type View struct {
	// Where is an expression over a record's fields.
	Where string `json:"where,omitzero"`
	// Fields replaces each record by a JSON object with just these.
	Fields []string `json:"fields,omitempty"`
	// Every lets through the first record of each period for which Where holds.
	Every Duration `json:"every,omitzero"`
	// Window replaces the records of each period by one with the Aggregates, such as "mean(T)".
	Window     Duration `json:"window,omitzero"`
	Aggregates []string `json:"aggregates,omitempty"`
	// Having is an expression over a window's aggregates, such as "mean_T > 300".
	Having string `json:"having,omitzero"`
}

// After is the place that follows one of the delivery's records, for a reader that stops there.
func (d *StreamDelivery) After(r Record) Cursor {
	after := Cursor{Stream: d.Next.Stream, Position: r.Position + 1}
	if !d.Next.Sampled.IsZero() {
		after.Sampled = r.Time
	}
	return after
}

// QualityMode is what a subscription gives up to keep its latency bound.
type QualityMode string

// The modes.
const (
	// QualityDrop drops what the detector finds uninteresting. With no detector, it drops only what would be late.
	QualityDrop QualityMode = "drop"
	// QualityReduce reduces the items that would be late if they went whole.
	QualityReduce QualityMode = "reduce"
	// QualityMixed sends the interesting items whole and the rest reduced.
	QualityMixed QualityMode = "mixed"
)

// MinLatency is the shortest bound that can be asked for.
const MinLatency = Duration(time.Millisecond)

// Quality is a latency bound, and what may be given up to keep it.
type Quality struct {
	// Latency counts from when the stream took an item until the subscriber has dealt with it.
	Latency Duration `json:"latency"`
	// MinArriving is the least share of the items that must arrive, and MinWhole the least share of those that arrive whole.
	MinArriving float64 `json:"min_arriving"`
	MinWhole    float64 `json:"min_whole"`
	// Mode, if it is not given, follows from which commands are.
	Mode QualityMode `json:"mode,omitzero"`
	// Detector and Reducer are commands that read one item. The detector prints 1 if it is
	// interesting and 0 if not, and the reducer prints a smaller one. Both take the run right.
	Detector []string `json:"detector,omitempty"`
	Reducer  []string `json:"reducer,omitempty"`
	// Tools names the commands' program, unpacked environment or image in the archive.
	Tools Path `json:"tools,omitzero"`
}

// RunsCommands reports whether there is a detector or a reducer.
func (q *Quality) RunsCommands() bool { return q != nil && len(q.Detector)+len(q.Reducer) > 0 }

// ModeInForce is Mode, or else the one that uses just the commands that are given.
func (q *Quality) ModeInForce() QualityMode {
	switch {
	case q.Mode != "" || len(q.Reducer) == 0:
		return cmp.Or(q.Mode, QualityDrop)
	case len(q.Detector) == 0:
		return QualityReduce
	}
	return QualityMixed
}

// Validate refuses a Quality that cannot be acted on.
func (q *Quality) Validate() error {
	isShare := func(share float64) bool { return 0 <= share && share <= 1 }
	switch mode := q.ModeInForce(); {
	case q.Latency < MinLatency:
		return Errorf(CodeUsage, "a quality needs a latency bound of at least %s; give one such as 2s", MinLatency)
	case !isShare(q.MinArriving) || !isShare(q.MinWhole):
		return Errorf(CodeUsage, "the shares that must arrive, and arrive whole, lie between 0 and 1")
	case mode != QualityDrop && mode != QualityReduce && mode != QualityMixed:
		return Errorf(CodeUsage, "the mode %.40q is unknown; choose drop, reduce or mixed", mode)
	case mode != QualityDrop && len(q.Reducer) == 0:
		return Errorf(CodeUsage, "the mode %s needs a reducer; give one, or choose drop", mode)
	case mode == QualityMixed && len(q.Detector) == 0:
		return Errorf(CodeUsage, "the mode mixed needs a detector; give one, or choose reduce")
	case q.Tools != "":
		return q.Tools.Validate()
	}
	return nil
}

// Shortfall counts the items that a Quality left out, and those that arrived later than its bound all the same.
type Shortfall struct {
	Dropped, Late int64
	// Worst is the longest latency among the items that arrived.
	Worst time.Duration
}

// Add counts another Shortfall too.
func (s *Shortfall) Add(more Shortfall) {
	s.Dropped, s.Late, s.Worst = s.Dropped+more.Dropped, s.Late+more.Late, max(s.Worst, more.Worst)
}
