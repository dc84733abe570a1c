package client

import "time"

// View is what is made of a stream's records, next to the data. The zero View changes nothing.
type View struct {
	// Where is an expression over a record's fields.
	Where  string   `json:"where,omitzero"`
	Fields []string `json:"fields,omitempty"`
	// Every lets through one record in each period of the stream's time.
	Every time.Duration `json:"every,omitzero,format:units"`
	// Window replaces the records of each period by one with the Aggregates, such as "mean(T)".
	Window     time.Duration `json:"window,omitzero,format:units"`
	Aggregates []string      `json:"aggregates,omitempty"`
}

// Quality is a latency bound, and what may be given up to keep it.
type Quality struct {
	Latency time.Duration `json:"latency,format:units"`
	// MinArriving is the least share of the items that must arrive, and MinWhole the least share of those that arrive whole.
	MinArriving float64 `json:"min_arriving"`
	MinWhole    float64 `json:"min_whole"`
}
