package keeper

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
)

// Limits of one stream's publishers.
const (
	// MaxPublishers bounds those that have lasting names, and those that are connected at once.
	MaxPublishers    = 1000
	MaxPublisherName = 512
	// maxCheckpoints bounds the bytes of all their checkpoints.
	maxCheckpoints = 16 << 20
	// Of the transient ones, so many are remembered, and for so long.
	maxTransient  = 2 * MaxPublishers
	transientLife = 24 * time.Hour
)

// progress is how far a publisher has come. In a message, no Checkpoint leaves the last one in force.
type progress struct {
	Name       string    `json:"name"`
	Sequence   int64     `json:"sequence"`
	Checkpoint []byte    `json:"checkpoint,omitempty"`
	Transient  bool      `json:"transient,omitzero"`
	Seen       time.Time `json:"seen,omitzero"`
}

// publishers are keyed by name.
type publishers map[string]progress

func publishersOf(list []progress) publishers {
	p := make(publishers, len(list))
	for _, one := range list {
		p[one.Name] = one
	}
	return p
}

func (p publishers) list() []progress {
	return slices.SortedFunc(maps.Values(p), func(a, b progress) int { return strings.Compare(a.Name, b.Name) })
}

func (p publishers) advance(news []progress, at time.Time) {
	for _, one := range news {
		if one.Seen = at; len(one.Checkpoint) == 0 {
			one.Checkpoint = p[one.Name].Checkpoint
		}
		p[one.Name] = one
	}
}

// forget drops the transient publishers that are too old or too many, unless they are connected.
func (p publishers) forget(now time.Time, connected map[string]*session) {
	var idle []progress
	for _, one := range p {
		if one.Transient && connected[one.Name] == nil {
			idle = append(idle, one)
		}
	}
	slices.SortFunc(idle, func(a, b progress) int { return b.Seen.Compare(a.Seen) })
	for i, one := range idle {
		if i >= maxTransient || now.Sub(one.Seen) > transientLife {
			delete(p, one.Name)
		}
	}
}

// admit refuses a newcomer for whom there is no room.
func (p publishers) admit(req client.PublishRequest) error {
	if _, known := p[req.Publisher]; known {
		return nil
	}
	lasting, checkpoints := 0, 0
	for _, one := range p {
		if checkpoints += len(one.Checkpoint); !one.Transient {
			lasting++
		}
	}
	if lasting >= MaxPublishers && !req.Transient || checkpoints >= maxCheckpoints {
		return client.Errorf(client.CodeUsage, "stream %q remembers %d named publishers with %d bytes of checkpoints, and the limits are %d and %d; reuse a name, or publish to another stream",
			req.Name, lasting, checkpoints, MaxPublishers, maxCheckpoints)
	}
	return nil
}

func checkPublisher(name string) error {
	if name == "" || len(name) > MaxPublisherName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return client.Errorf(client.CodeUsage, "a publisher's name is from 1 to %d bytes of UTF-8 text on one line; %.40q is not", MaxPublisherName, name)
	}
	return nil
}
