package web

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
)

// standing is a Status, as the pages about safety show it.
type standing struct {
	client.Status
	// CountedAt is zero unless the figures are old.
	CountedAt time.Time
	Paths     []client.Path
	Sites     []site
	Charts    []chart
	List      []client.Problem
	Mending   *mending
}

type site struct {
	Name   string
	Stores []store
}

type store struct{ client.StoreStatus }

// Gauged reports whether the store's limit is known.
func (s store) Gauged() bool {
	return s.RoomBytes >= 0 && s.State != client.StoreUnreachable && s.Capacity() > 0
}

func (s store) Capacity() int64 { return s.UsedBytes + s.RoomBytes }

func (s store) Percent() int { return int(100 * float64(s.UsedBytes) / float64(s.Capacity())) }

func (s standing) AtRisk() int64 { return s.DegradedFiles + s.UnavailableFiles }

// Answering counts the stores that can be reached.
func (s standing) Answering() (n int) {
	for _, store := range s.Stores {
		if store.State != client.StoreUnreachable {
			n++
		}
	}
	return n
}

// OldestCheck is when the copy that has waited longest was last read, on the stores that are read in full.
func (s standing) OldestCheck() (oldest time.Time) {
	for _, store := range s.Stores {
		if at := store.OldestVerified; !store.Sampled && !at.IsZero() && (oldest.IsZero() || at.Before(oldest)) {
			oldest = at
		}
	}
	return oldest
}

func (d *dashboard) standing(v *visit) (standing, error) {
	status, err := health(d, v, "status", d.svc.Status)
	s := standing{Status: status.Value, Paths: v.token.Paths}
	if status.Aged() {
		s.CountedAt = status.At
	}
	for _, row := range s.Stores {
		at := slices.IndexFunc(s.Sites, func(other site) bool { return other.Name == row.Site })
		if at < 0 {
			at, s.Sites = len(s.Sites), append(s.Sites, site{Name: row.Site})
		}
		s.Sites[at].Stores = append(s.Sites[at].Stores, store{row})
	}
	return s, err
}

func (d *dashboard) overview(v *visit) (page, error) {
	s, err := d.standing(v)
	if err == nil && !v.limited() {
		var recent client.History
		recent, err = d.recentHistory(v)
		s.Charts = chartsOf(recent)
	}
	return page{Name: "overview", Section: "overview", Title: "Is my data safe?", Refresh: steadily, Data: s}, err
}

// recentHistory is the last day, or as much of it as gemsd has seen, so that a new archive's charts are not a sliver.
func (d *dashboard) recentHistory(v *visit) (client.History, error) {
	h, err := d.svc.History(v.ctx, client.HistoryRequest{Period: client.LastDay})
	if err == nil && (len(h.Samples) == 0 || h.To.Sub(h.Samples[0].Start) < time.Hour) {
		h, err = d.svc.History(v.ctx, client.HistoryRequest{Period: client.LastHour})
	}
	if len(h.Samples) > 0 {
		const leastSteps = 10
		first, last := h.Samples[0].Start, h.Samples[len(h.Samples)-1].Start
		earliest := slices.MinFunc([]time.Time{first, last.Add(-leastSteps * time.Duration(h.StepSeconds) * time.Second)}, time.Time.Compare)
		if earliest.After(h.From) {
			h.From = earliest
		}
	}
	return h, err
}

func (d *dashboard) stores(v *visit) (page, error) {
	s, err := d.standing(v)
	return page{Name: "stores", Section: "stores", Title: "Stores", Refresh: steadily, Data: s}, err
}

// maxRows bounds a list that the Service gives whole.
const maxRows = 200

func firstRows[T any](all []T) []T { return all[:min(len(all), maxRows)] }

func (d *dashboard) problems(v *visit) (page, error) {
	s, err := d.standing(v)
	if err != nil {
		return page{}, err
	}
	problems, err := health(d, v, "problems", func(ctx context.Context) ([]client.Problem, error) {
		return d.svc.Problems(ctx, client.ProblemsRequest{Explain: true})
	})
	if s.List = firstRows(problems.Value); err == nil && !v.limited() && s.AtRisk() > 0 {
		var hour client.History
		hour, err = d.svc.History(v.ctx, client.HistoryRequest{Period: client.LastHour})
		s.Mending = mendingOf(hour, s.AtRisk())
	}
	return page{Name: "problems", Section: "problems", Title: "Problems", Refresh: steadily, Data: s}, err
}

// mending is how far repairs have come, from the Peak of the present trouble.
type mending struct {
	Peak, Done     int64
	BytesPerSecond float64
}

func mendingOf(h client.History, atRisk int64) *mending {
	m := &mending{Peak: atRisk, BytesPerSecond: float64(h.RepairBytesPerSecond)}
	for _, s := range slices.Backward(h.Samples) {
		if s.AtRiskFiles == 0 {
			break
		}
		m.Peak = max(m.Peak, s.AtRiskFiles)
	}
	m.Done = m.Peak - atRisk
	return m
}

func (d *dashboard) history(v *visit) (page, error) {
	period := cmp.Or(client.Period(v.query("period")), client.LastDay)
	h, err := d.svc.History(v.ctx, client.HistoryRequest{Period: period})
	return page{Name: "history", Section: "history", Title: "History", Refresh: rarely, Data: struct {
		client.History
		Period  client.Period
		Periods []client.Period
		Charts  []chart
	}{h, period, []client.Period{client.LastHour, client.LastDay, client.LastWeek, client.LastMonth, client.LastYear}, chartsOf(h)}}, err
}
