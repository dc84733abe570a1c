package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/metadb"
)

// History implements client.Service.
func (e *Engine) History(ctx context.Context, req client.HistoryRequest) (history client.History, err error) {
	known := false
	err = e.archive.DB.View(ctx, func(r *metadb.Reader) {
		history, known = r.History(cmp.Or(req.Period, client.LastDay), e.archive.Now())
	})
	if err == nil && !known {
		err = client.Errorf(client.CodeUsage, "the period %.40q is unknown; choose hour, day, week, month or year", req.Period)
	}
	history.RepairBytesPerSecond = e.replicator.BytesPerSecond()
	return history, err
}

// keepHistory looks as often as the stores are probed. While nothing changes, it writes once a minute.
func (e *Engine) keepHistory(ctx context.Context) {
	var written client.Sample
	var counted int64
	e.repeat(ctx, "recording the history", probeEvery, nil, func() error {
		s, err := metadb.Get(ctx, e.archive.DB, e.sampleIn)
		copied := e.replicator.CopiedBytes()
		s.RepairedBytes = copied - counted
		same := s.RepairedBytes == 0 && s.DegradedFiles == written.DegradedFiles && s.UnavailableFiles == written.UnavailableFiles
		if err != nil || same && s.Start.Truncate(time.Minute).Equal(written.Start.Truncate(time.Minute)) {
			return err
		}
		if err = e.archive.DB.Update(ctx, func(tx *metadb.Tx) { tx.AddSample(s) }); err == nil {
			written, counted = s, copied
		}
		return err
	})
}

func (e *Engine) sampleIn(r *metadb.Reader) client.Sample {
	s := e.archive.SurveyIn(r)
	h := s.Health(r.Totals())
	sample := client.Sample{Start: s.Now, DegradedFiles: h.DegradedFiles, UnavailableFiles: h.UnavailableFiles, AtRiskFiles: h.DegradedFiles + h.UnavailableFiles}
	for _, m := range s.Members {
		if row := storeStatus(r, s.View, m); !row.Sampled && !row.OldestVerified.IsZero() {
			sample.UnverifiedSeconds = max(sample.UnverifiedSeconds, int64(s.Now.Sub(row.OldestVerified).Seconds()))
		}
	}
	return sample
}
