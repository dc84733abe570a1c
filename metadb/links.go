package metadb

import "time"

// Gauge is the estimate of one quantity: of a host, or from one host or site to another.
type Gauge struct {
	Kind, From, To string
	Mean, Square   float64
	// Samples is zero for a gauge that is to be forgotten.
	Samples  int
	Measured time.Time
}

// Probing is the bytes that have gone on probes since a time.
type Probing struct {
	Since time.Time `json:"since"`
	Bytes int64     `json:"bytes"`
}

// Gauges returns every gauge.
func (r *Reader) Gauges() (gauges []Gauge) {
	var g Gauge
	var measured int64
	r.each(`SELECT kind, source, target, mean, square, samples, measured FROM gauges`, nil, func() {
		g.Measured = moment(measured)
		gauges = append(gauges, g)
	}, &g.Kind, &g.From, &g.To, &g.Mean, &g.Square, &g.Samples, &measured)
	return gauges
}

// SaveGauge adds, replaces or forgets a gauge.
func (tx *Tx) SaveGauge(g Gauge) {
	if g.Samples == 0 {
		tx.exec(`DELETE FROM gauges WHERE kind = ? AND source = ? AND target = ?`, g.Kind, g.From, g.To)
		return
	}
	tx.exec(`REPLACE INTO gauges VALUES (?, ?, ?, ?, ?, ?, ?)`, g.Kind, g.From, g.To, g.Mean, g.Square, g.Samples, nanos(g.Measured))
}
