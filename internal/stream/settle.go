package stream

import "time"

// Settler is a Source that can say how far its time has come while no records arrive,
// which lets a window close on a quiet stream.
type Settler interface {
	// Settled promises that no record at or after the position has a time before at, on any host.
	Settled() (position int64, at time.Time)
}
