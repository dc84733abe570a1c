package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config/atomicfile"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/stream/stage"
	"github.com/gems-archive/gems/metadb"
)

// Env is what pipelines need of the archive.
type Env struct {
	DB  *metadb.DB
	Log zerolog.Logger
	// Dir has a folder for each pipeline.
	Dir string
	// Service checks rights. ActAs returns a context for it, if the principal may run the pipeline now.
	Service client.Service
	ActAs   func(ctx context.Context, principal string, spec client.PipelineSpec) (context.Context, error)
	// Executor says how to confine commands here, and their usual time limit.
	Executor func() (executor.Options, time.Duration)
	// Hosts lists gemsd and then the nodes, as hosts for the data of these folders.
	Hosts func(folders []client.Path) []Host
	// NoRoom says why Dir should take no more for now, if so.
	NoRoom func(bytes int64) string
}

// Manager keeps the pipelines of one archive.
type Manager struct {
	env Env
	// changing is held through each change of what is registered.
	changing sync.Mutex

	mu sync.Mutex
	// life is nil until Run has begun.
	life    context.Context
	runs    map[string]*run
	running sync.WaitGroup
	// demanded has the outputs that someone may wait for, and the names of their pipelines.
	demanded map[client.Path]string
}

// New returns a Manager. It does no I/O.
func New(env Env) *Manager {
	return &Manager{env: env, runs: map[string]*run{}, demanded: map[client.Path]string{}}
}

// Resume starts the pipelines that were running. They run until ctx ends.
func (m *Manager) Resume(ctx context.Context) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	all, err := m.stored(ctx, "")
	m.mu.Lock()
	m.life = ctx
	m.mu.Unlock()
	folders, _ := os.ReadDir(m.env.Dir)
	for _, folder := range folders {
		if err == nil && !slices.ContainsFunc(all, func(p metadb.Pipeline) bool { return p.ID == folder.Name() }) {
			_ = executor.Remove(filepath.Join(m.env.Dir, folder.Name())) // or the next start does
		}
	}
	for _, p := range all {
		m.launch(p)
	}
	return err
}

// Wait returns once the context of Resume has ended, and the pipelines have.
func (m *Manager) Wait() {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.running.Wait()
}

func (m *Manager) stored(ctx context.Context, name string) ([]metadb.Pipeline, error) {
	return metadb.Get(ctx, m.env.DB, func(r *metadb.Reader) []metadb.Pipeline { return r.Pipelines(name) })
}

func (m *Manager) find(ctx context.Context, name string) (metadb.Pipeline, error) {
	found, err := m.stored(ctx, name)
	if err != nil || name == "" || len(found) == 0 {
		return metadb.Pipeline{}, cmp.Or(err, client.NoPipeline(name))
	}
	return found[0], nil
}

// List returns the pipeline of a name, or with none all of them.
func (m *Manager) List(ctx context.Context, name string) ([]client.Pipeline, error) {
	all, err := m.stored(ctx, name)
	if err == nil && name != "" && len(all) == 0 {
		err = client.NoPipeline(name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	list := make([]client.Pipeline, len(all))
	for i, p := range all {
		if r := m.runs[p.Name]; r != nil && p.State == client.PipelineRunning {
			p.Written, p.PipelineCost = r.written.Load(), r.cost.total()
			if p.Hosts, p.Trouble = r.placer.report(); r.waiting.Load() != nil {
				p.Trouble = cmp.Or(p.Trouble, *r.waiting.Load())
			}
		}
		list[i] = p.Pipeline
	}
	return list, err
}

// Log returns a pipeline's log.
func (m *Manager) Log(ctx context.Context, name string) (log client.PipelineLog, err error) {
	p, err := m.find(ctx, name)
	if err != nil {
		return log, err
	}
	log.Log = logIn(filepath.Join(m.env.Dir, p.ID)).read()
	log.SetAside, err = metadb.Get(ctx, m.env.DB, func(r *metadb.Reader) []client.SetAsideItem { return r.SetAsideBy(name) })
	return log, err
}

// Start registers and starts a pipeline, or has the same one carry on with these settings.
func (m *Manager) Start(ctx context.Context, spec client.PipelineSpec, principal string) (client.Pipeline, error) {
	if err := spec.Validate(); err != nil {
		return client.Pipeline{}, err
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	all, err := m.stored(ctx, "")
	if err != nil {
		return client.Pipeline{}, err
	}
	var p metadb.Pipeline
	switch i := slices.IndexFunc(all, func(p metadb.Pipeline) bool { return p.Name == spec.Name || p.Output == spec.Output }); {
	case i < 0 && len(all) >= client.MaxPipelines:
		err = usagef("an archive takes %d pipelines; remove some with `gemsctl pipeline rm`", client.MaxPipelines)
	case i < 0:
		p, err = m.register(ctx, spec, principal)
	case all[i].Name != spec.Name:
		err = usagef("another pipeline has the output %q; choose a new one", spec.Output)
	case !sameWork(all[i].PipelineSpec, spec):
		err = usagef("a different pipeline is named %s; give this one another name, or first `gemsctl pipeline rm %[1]s`", spec.Name)
	default:
		if err = m.checkSettings(ctx, all[i], spec); err == nil {
			m.halt(spec.Name)
			p, err = m.find(ctx, spec.Name)
		}
	}
	if err != nil || p.State == client.PipelineDone {
		return p.Pipeline, err
	}
	state := client.PipelineRunning
	if p.PipelineSpec, p.Principal, p.Owner = spec, principal, client.Caller(ctx); spec.OnDemand && p.State == client.PipelineWaiting {
		state = p.State
	}
	return m.enter(ctx, p, state)
}

// checkSettings refuses new settings under which a registered pipeline could not carry on.
func (m *Manager) checkSettings(ctx context.Context, p metadb.Pipeline, spec client.PipelineSpec) error {
	if p.State == client.PipelineDone {
		return nil
	}
	r, err := loadRecord(filepath.Join(m.env.Dir, p.ID))
	if err != nil {
		return err
	}
	if err := r.adopt(spec); err != nil {
		return err
	}
	return r.checkHosts(ctx, m.env.Hosts(r.folders()))
}

// register prepares a new pipeline's folder and output.
func (m *Manager) register(ctx context.Context, spec client.PipelineSpec, principal string) (p metadb.Pipeline, err error) {
	r, svc := &Record{ID: "p" + strings.ToLower(rand.Text()[:15]), Spec: spec, Started: time.Now().UTC()}, m.env.Service
	if ctx, err = m.env.ActAs(ctx, principal, spec); err != nil {
		return p, err
	}
	if err := resolve(ctx, svc, r); err != nil {
		return p, err
	}
	if err := r.checkHosts(ctx, m.env.Hosts(r.folders())); err != nil {
		return p, err
	}
	_, format := r.plan(0)
	if err := checkUnused(ctx, svc, spec); err != nil {
		return p, err
	}
	dir := filepath.Join(m.env.Dir, r.ID)
	data, err := r.encode()
	if err == nil {
		err = stage.FetchKit(ctx, svc, filepath.Join(dir, kitFolder), spec.Kit()...)
	}
	if err == nil {
		err = atomicfile.Create(filepath.Join(dir, recordFile), data, 0o644)
	}
	if err == nil && !spec.AsFiles {
		_, err = svc.ChangeStream(ctx, client.StreamRequest{Name: spec.Output, Action: client.StreamSet, Format: format, Meta: r.meta(RunKey)})
	}
	if err == nil {
		err = r.store(ctx, svc, filepath.Join(dir, recordFile))
	}
	if err != nil {
		return p, errors.Join(err, executor.Remove(dir))
	}
	p.ID, p.Started, p.State = r.ID, r.Started, client.PipelineWaiting
	return p, nil
}

// checkUnused keeps a pipeline's results from being mixed with anything else.
func checkUnused(ctx context.Context, svc client.Service, spec client.PipelineSpec) error {
	used := usagef("the output %q holds data already; choose a new one", spec.Output)
	s, isStream, err := findStream(ctx, svc, spec.Output)
	if err != nil || isStream && (s.Records > 0 || s.Closed || spec.AsFiles) {
		return cmp.Or(err, used)
	}
	pins, err := pinsOf(ctx, svc, []client.Path{spec.Output}, "")
	if len(pins) > 0 {
		return used
	} else if err != nil && client.CodeOf(err) != client.CodeNotFound {
		return err
	}
	return nil
}

// Change stops, resumes or removes a pipeline. One that is resumed runs as principal.
func (m *Manager) Change(ctx context.Context, req client.PipelineRequest, principal string) (client.Pipeline, error) {
	if !slices.Contains([]client.PipelineAction{client.PipelineStop, client.PipelineResume, client.PipelineRemove}, req.Action) {
		return client.Pipeline{}, usagef("a pipeline cannot %.40q; stop, resume or remove it", req.Action)
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	// Once it is halted, the change has to be recorded.
	if ctx = context.WithoutCancel(ctx); !req.DryRun {
		m.halt(req.Name)
	}
	p, err := m.find(ctx, req.Name)
	switch {
	case err != nil || req.DryRun:
	case req.Action == client.PipelineRemove:
		if err = m.env.DB.Update(ctx, func(tx *metadb.Tx) { tx.RemovePipeline(p.Name) }); err == nil {
			err = executor.Remove(filepath.Join(m.env.Dir, p.ID))
		}
	case p.State == client.PipelineDone:
	case req.Action == client.PipelineStop:
		return m.enter(ctx, p, client.PipelineStopped)
	default:
		p.Principal, p.Owner = principal, client.Caller(ctx)
		return m.enter(ctx, p, client.PipelineRunning)
	}
	return p.Pipeline, err
}

// OnDemand starts the pipeline that waits for a subscriber to this stream, if one does. It does so
// after the first delivery, so that a subscription from now has every result.
func (m *Manager) OnDemand(ctx context.Context, output client.Path, deliver client.DeliverFunc) client.DeliverFunc {
	demand := sync.OnceValue(func() error { return m.demand(ctx, output) })
	return func(d client.StreamDelivery) error {
		err := deliver(d)
		return cmp.Or(demand(), err)
	}
}

func (m *Manager) demand(ctx context.Context, output client.Path) error {
	m.mu.Lock()
	name := m.demanded[output]
	m.mu.Unlock()
	if name == "" {
		return nil
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	p, err := m.find(ctx, name)
	if err == nil && p.State == client.PipelineWaiting {
		_, err = m.enter(ctx, p, client.PipelineRunning)
	}
	return err
}

func (m *Manager) enter(ctx context.Context, p metadb.Pipeline, state client.PipelineState) (client.Pipeline, error) {
	p.State, p.Trouble, p.Ended = state, "", time.Time{}
	err := m.env.DB.Update(context.WithoutCancel(ctx), func(tx *metadb.Tx) { tx.SavePipeline(p) })
	if err == nil {
		m.launch(p)
	}
	return p.Pipeline, err
}
