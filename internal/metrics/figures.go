package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/engine"
)

var storeStates = []client.StoreState{
	client.StoreOK, client.StoreUnreachable, client.StoreFull, client.StorePaused, client.StoreDraining, client.StoreDrained,
}

// snapshot is the metrics of one scrape. A figure that is unknown is left out, never zero.
type snapshot []prometheus.Metric

// Describe implements prometheus.Collector, as one that is unchecked.
func (snapshot) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s snapshot) Collect(out chan<- prometheus.Metric) {
	for _, metric := range s {
		out <- metric
	}
}

func (s *snapshot) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	desc := prometheus.NewDesc("gems_"+name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	*s = append(*s, metric)
}

func (s *snapshot) gauge(name, help string, value float64, labels prometheus.Labels) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

func (s *snapshot) amount(name, help string, value int64) { s.gauge(name, help, float64(value), nil) }

func (s *snapshot) flag(name, help string, holds bool, labels prometheus.Labels) {
	var value float64
	if holds {
		value = 1
	}
	s.gauge(name, help, value, labels)
}

func (s *snapshot) moment(name, help string, at time.Time, labels prometheus.Labels) {
	if !at.IsZero() {
		s.gauge(name+"_timestamp_seconds", help, float64(at.Unix()), labels)
	}
}

func (s *snapshot) archive(f engine.Figures) {
	s.amount("files", "Live files and links.", f.Files)
	s.amount("file_bytes", "The size of the live files, each counted once.", f.Bytes)
	s.amount("degraded_files", "Files that can be read, but are below their rule.", f.DegradedFiles)
	s.amount("unavailable_files", "Files that cannot be read or rebuilt now.", f.UnavailableFiles)
	s.amount("evicted_files", "Files that are rebuilt from their recipe when they are read.", f.EvictedFiles)
	s.amount("evicted_bytes", "The size of the evicted files.", f.EvictedBytes)
	s.amount("problems", "The rows of gemsctl problems.", int64(f.Problems))
	s.amount("notes", "The notes in gemsctl status, which need a person but endanger no file.", int64(len(f.Notes)))

	s.add(prometheus.CounterValue, "repaired_bytes_total", "Bytes that repairs have copied since gemsd started.", float64(f.RepairedBytes), nil)
	s.flag("repair_paused", "1 while an operator has paused repairs.", f.RepairPaused, nil)
	s.flag("repair_blocked", "1 while repairs cannot bring every file up to its rule without a person.", f.SafeInSeconds == nil, nil)
	if f.SafeInSeconds != nil {
		s.gauge("repair_remaining_seconds", "How long repairs should take to bring every file up to its rule.", *f.SafeInSeconds, nil)
	}

	s.amount("streams", "Streams.", int64(f.Streams.Streams))
	s.amount("stream_unsealed_bytes", "Bytes of records that are not yet in a file that meets its rule.", f.Streams.UnsealedBytes)
	s.amount("stream_unsealed_records", "Records that are not yet in a file that meets its rule.", f.Streams.UnsealedRecords)
	s.moment("stream_oldest_unsealed", "The time of the oldest unsealed record.", f.Streams.UnsealedSince, nil)

	s.amount("catalog_bytes", "The size of the catalog.", f.CatalogBytes)
	s.amount("catalog_wal_bytes", "The size of the catalog's write-ahead log.", f.CatalogLogBytes)
	s.amount("state_free_bytes", "Free space on the disk of the state folder.", f.StateFreeBytes)
	s.amount("state_size_bytes", "The size of the disk of the state folder.", f.StateSizeBytes)

	for _, store := range f.Stores {
		s.store(store)
	}
}

func (s *snapshot) store(store client.StoreStatus) {
	labels := prometheus.Labels{"store": store.Name, "site": store.Site}
	for _, state := range storeStates {
		s.flag("store_state", "1 for the state that a store is in.", store.State == state,
			prometheus.Labels{"store": store.Name, "site": store.Site, "state": string(state)})
	}
	s.gauge("store_used_bytes", "What gems keeps on a store.", float64(store.UsedBytes), labels)
	if store.RoomBytes >= 0 {
		s.gauge("store_room_bytes", "What gems may still write to a store.", float64(store.RoomBytes), labels)
	}
	s.gauge("store_monthly_cost", "What a store costs a month, in the currency of its prices.", store.MonthlyCost, labels)
	s.flag("store_verification_overdue", "1 while a store has copies that were not reread within audit.verify_within.", store.Overdue, labels)
	s.moment("store_oldest_verified", "When the copy that has waited longest was last read or written.", store.OldestVerified, labels)
	s.moment("store_last_listed", "When an audit last listed a store.", store.LastListed, labels)
}
