package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/gems-archive/gems/client"
)

// quietStart is how long a command runs before it draws anything.
const quietStart = 250 * time.Millisecond

// watch draws progress on a terminal until stop is called.
func (a *app) watch() (progress client.ProgressFunc, stop func()) {
	if !a.showProgress {
		return client.NoProgress, func() {}
	}
	m := &meter{now: a.now}
	finished := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		select {
		case <-finished:
		case <-time.After(quietStart):
			m.draw(a.stderr, finished)
		}
	})
	return m.update, func() {
		close(finished)
		drawing.Wait()
	}
}

// meter keeps the latest Progress for the bar to read, so that a slow terminal
// never holds up the work.
type meter struct {
	now func() time.Time

	mu      sync.Mutex
	reading meterReading
}

// meterReading is where a phase stands, and where and when it was first seen.
type meterReading struct {
	client.Progress
	firstDone int64
	firstSeen time.Time
}

func (m *meter) update(p client.Progress) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.Phase != m.reading.Phase || m.reading.firstSeen.IsZero() {
		m.reading.firstDone, m.reading.firstSeen = p.Done, m.now()
	}
	m.reading.Progress = p
}

func (m *meter) read() meterReading {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reading
}

func (m *meter) draw(terminal io.Writer, finished <-chan struct{}) {
	style := mpb.BarStyle().Build()
	fill := func(w io.Writer, stats decor.Statistics) error {
		r := m.read()
		if r.Total <= 0 {
			return nil
		}
		stats.Total, stats.Current = r.Total, min(r.Done, r.Total)
		return style.Fill(w, stats)
	}
	screen := mpb.New(mpb.WithOutput(terminal), mpb.WithAutoRefresh())
	bar, err := screen.Add(0, mpb.BarFillerFunc(fill), mpb.BarWidth(30),
		mpb.PrependDecorators(decor.Any(func(decor.Statistics) string { return plain(m.read().Phase) })),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return m.read().figures(m.now()) })))
	if err == nil {
		<-finished
		bar.Abort(true)
	}
	screen.Wait()
}

// figures gives the amount done, the rate and the time left, as far as they are known.
func (r meterReading) figures(now time.Time) string {
	if r.firstSeen.IsZero() {
		return ""
	}
	unit := size
	if r.Items {
		unit = humanize.Comma
	}
	text := unit(r.Done)
	if r.Total > 0 {
		text += " of " + unit(max(r.Total, r.Done))
	}
	elapsed := now.Sub(r.firstSeen).Seconds()
	if elapsed <= 0 || r.Done <= r.firstDone {
		return text
	}
	rate := float64(r.Done-r.firstDone) / elapsed
	text += fmt.Sprintf(", %s/s", unit(int64(rate)))
	if left := float64(r.Total-r.Done) / rate; left > 0 && left < (365*24*time.Hour).Seconds() {
		text += fmt.Sprintf(", %s left", (time.Duration(left)+1)*time.Second)
	}
	return text
}
