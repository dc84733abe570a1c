package source

import (
	"fmt"
	"sync"

	"github.com/gems-archive/gems/client"
)

// listedRefusals bounds a report.
const listedRefusals = 1000

// Counts say what one run of a source added to a stream, and what it left out.
type Counts struct {
	// Records have been acknowledged, and End is the stream's position after them.
	Records        int64     `json:"records"`
	End            int64     `json:"end"`
	RefusedRecords int64     `json:"refused_records"`
	Refused        []Refusal `json:"refused,omitempty"`
}

// Tally hears from a source and from its publisher, which may report at once.
type Tally struct {
	// Tell, if set, hears of every refusal, also of those that are too many to list.
	Tell func(Refusal)

	mu     sync.Mutex
	counts Counts
	// rejected counts the refusals that were the stream's, which are in the publisher's sequence.
	rejected int64
}

// Refuse is for Output.Refuse.
func (t *Tally) Refuse(refusal Refusal) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.add(refusal)
}

// Acknowledged is for client.PublisherOptions.
func (t *Tally) Acknowledged(ack client.Ack) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, refused := range ack.Refused {
		t.rejected++
		t.add(Refusal{Reason: fmt.Sprintf("record %d of this publisher: %s", refused.Sequence+1, refused.Reason)})
	}
}

func (t *Tally) add(refusal Refusal) {
	if t.counts.RefusedRecords++; len(t.counts.Refused) < listedRefusals {
		t.counts.Refused = append(t.counts.Refused, refusal)
	}
	if t.Tell != nil {
		t.Tell(refusal)
	}
}

// Counts are complete once the publisher has ended.
func (t *Tally) Counts(p *client.Publisher) Counts {
	acked := p.Acknowledged()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Records, t.counts.End = acked.Sequence-p.Resumed().Sequence-t.rejected, acked.End
	return t.counts
}
