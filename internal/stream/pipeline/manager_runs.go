package pipeline

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/stream/stage"
	"github.com/gems-archive/gems/metadb"
)

// halt returns once a pipeline is neither running nor waiting.
func (m *Manager) halt(name string) {
	m.mu.Lock()
	r := m.runs[name]
	for output, waiter := range m.demanded {
		if waiter == name {
			delete(m.demanded, output)
		}
	}
	m.mu.Unlock()
	if r != nil {
		r.stop()
		<-r.ended
	}
}

// launch acts on a pipeline's state.
func (m *Manager) launch(p metadb.Pipeline) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.demanded, p.Output); p.State == client.PipelineWaiting {
		m.demanded[p.Output] = p.Name
	}
	if p.State != client.PipelineRunning || m.life == nil || m.life.Err() != nil {
		return
	}
	dir := filepath.Join(m.env.Dir, p.ID)
	ctx, stop := context.WithCancel(m.life)
	r := &run{
		env: &m.env, svc: m.env.Service, dir: dir, scratch: stage.Scratch(filepath.Join(dir, scratchFolder)),
		log: logIn(dir), placer: newPlacer(), stop: stop, ended: make(chan struct{}),
	}
	r.written.Store(p.Written)
	r.cost.set(p.PipelineCost)
	m.runs[p.Name] = r
	m.running.Go(func() {
		defer close(r.ended)
		defer stop()
		m.conclude(ctx, r, p, r.execute(ctx, p))
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.runs[p.Name] == r {
			delete(m.runs, p.Name)
		}
	})
}

// conclude records how a run ended. One that was halted stays as it is.
func (m *Manager) conclude(ctx context.Context, r *run, p metadb.Pipeline, err error) {
	switch p.Written, p.PipelineCost = r.written.Load(), r.cost.total(); {
	case err == nil:
		p.State, p.Ended = client.PipelineDone, time.Now().UTC()
	case ctx.Err() == nil:
		p.State, p.Ended, p.Trouble = client.PipelineFailed, time.Now().UTC(), strings.ToValidUTF8(err.Error(), "?")
		r.log.note("pipeline", p.Trouble)
		m.env.Log.Warn().Str("pipeline", p.Name).Msg(fmt.Sprintf("a pipeline has failed; see `gemsctl pipeline log %s`", p.Name))
	}
	if err := m.env.DB.Update(context.WithoutCancel(ctx), func(tx *metadb.Tx) { tx.SavePipeline(p) }); err != nil {
		m.env.Log.Error().Err(err).Str("pipeline", p.Name).Msg("could not record the end of a pipeline")
	} else if p.State == client.PipelineDone {
		tapes, _ := filepath.Glob(filepath.Join(r.dir, "*.tape*"))
		for _, spent := range append(tapes, filepath.Join(r.dir, kitFolder)) {
			_ = executor.Remove(spent) // or removing the pipeline does
		}
	}
}
