package client

import (
	"context"
	"slices"
	"time"
)

// PipelineService runs users' commands over streams and collections. Listing works without gemsd.
type PipelineService interface {
	// StartPipeline registers a pipeline and starts it. If the same one is registered, it carries on.
	StartPipeline(ctx context.Context, spec PipelineSpec) (Pipeline, error)
	// Pipelines lists pipelines in order of name.
	Pipelines(ctx context.Context, req PipelinesRequest) ([]Pipeline, error)
	// ChangePipeline stops, resumes or removes a pipeline.
	ChangePipeline(ctx context.Context, req PipelineRequest) (Pipeline, error)
	// PipelineLog returns what a pipeline's stages have printed, and what they have set aside.
	PipelineLog(ctx context.Context, req PipelinesRequest) (PipelineLog, error)
}

// Limits of pipelines.
const (
	MaxPipelines   = 1000
	MaxStages      = 32
	MaxStageCopies = 256
	MaxSetAside    = 10_000
)

// KindStream is the kind of a stream in a Lineage.
const KindStream Kind = "stream"

// PipelineSpec describes a pipeline, as its YAML file does.
type PipelineSpec struct {
	Name    string           `json:"name"`
	Source  PipelineSource   `json:"source"`
	Trigger *PipelineTrigger `json:"trigger,omitzero"`
	Quality *Quality         `json:"quality,omitzero"`
	Stages  []Stage          `json:"stages"`
	// Output is a new stream, or with AsFiles a new folder.
	Output  Path `json:"output"`
	AsFiles bool `json:"as_files,omitzero"`
	// OnDemand has it wait until someone subscribes to Output.
	OnDemand bool `json:"on_demand,omitzero"`
}

// PipelineSource is a Stream, or a collection: Streams, or else Files and Match.
type PipelineSource struct {
	Stream Path `json:"stream,omitzero"`
	// From and To are the Stream's range, which leaves out To. Without To, it is followed until it is closed.
	From Start  `json:"from,omitzero"`
	To   *Start `json:"to,omitzero"`
	View View   `json:"view,omitzero"`
	// Streams are read one after another, each as one span, as far as they reach at the start.
	Streams []Path `json:"streams,omitempty"`
	// Files names files and folders, of which Match keeps some. Format says whether they are cut into lines.
	Files  []Path       `json:"files,omitempty"`
	Match  string       `json:"match,omitzero"`
	Format StreamFormat `json:"format,omitzero"`
}

// PipelineTrigger lets records into a pipeline from one for which When holds: For so long, or else for good.
type PipelineTrigger struct {
	When string   `json:"when"`
	For  Duration `json:"for,omitzero"`
}

// StageUnit is how much of its input one process of a stage sees.
type StageUnit string

// The units. All but the first make a stage stateless.
const (
	EachStream StageUnit = "stream"
	EachSpan   StageUnit = "span"
	EachItem   StageUnit = "item"
	// EachBatch is whatever has arrived.
	EachBatch StageUnit = "batch"
)

// AnyHost in a stage's On stands for gemsd and every node that may run it.
const AnyHost = "any"

// Stage is a command from one stream to another.
type Stage struct {
	Name    string    `json:"name"`
	Command []string  `json:"command"`
	Each    StageUnit `json:"each"`
	// Format is that of its output, and Suffix that of its files.
	Format StreamFormat `json:"format,omitzero"`
	Suffix string       `json:"suffix,omitzero"`
	Env    []string     `json:"env,omitempty"`
	Inputs []Path       `json:"inputs,omitempty"`
	Tools  Path         `json:"tools,omitzero"`
	Sealed bool         `json:"sealed,omitzero"`
	// On names hosts and sites; with none it is gemsd. Reduces prefers those at the source's site.
	On        []string `json:"on,omitempty"`
	Reduces   bool     `json:"reduces,omitzero"`
	Copies    int      `json:"copies,omitzero"`
	NoStandby bool     `json:"no_standby,omitzero"`
	// Varies says that it prints other bytes each time, so that a replay can only be counted.
	Varies   bool     `json:"varies,omitzero"`
	Timeout  Duration `json:"timeout,omitzero"`
	Retries  int      `json:"retries"`
	SetAside bool     `json:"set_aside,omitzero"`
	OKExit   []int    `json:"ok_exit,omitempty"`
}

// Kit lists the tools and inputs of the stages.
func (s PipelineSpec) Kit() (paths []Path) {
	for _, stage := range s.Stages {
		paths = append(append(paths, stage.Inputs...), stage.Tools)
	}
	return slices.DeleteFunc(paths, func(p Path) bool { return p == "" })
}

// Reads lists all that the pipeline may read. A Match with no Files reads the root.
func (s PipelineSpec) Reads() []Path {
	paths := slices.Concat(s.Source.Streams, s.Source.Files)
	if s.Source.Stream != "" || len(paths) == 0 {
		paths = append(paths, s.Source.Stream)
	}
	if s.Quality != nil && s.Quality.Tools != "" {
		paths = append(paths, s.Quality.Tools)
	}
	return append(paths, s.Kit()...)
}

// PipelineState is where a pipeline stands.
type PipelineState string

// The states.
const (
	// PipelineWaiting waits for a subscriber.
	PipelineWaiting PipelineState = "waiting"
	PipelineRunning PipelineState = "running"
	PipelineStopped PipelineState = "stopped"
	PipelineFailed  PipelineState = "failed"
	PipelineDone    PipelineState = "done"
)

// Pipeline is one run of a PipelineSpec, however often it is resumed.
type Pipeline struct {
	PipelineSpec
	ID      string        `json:"id"`
	Owner   string        `json:"owner"`
	State   PipelineState `json:"state"`
	Started time.Time     `json:"started"`
	Ended   time.Time     `json:"ended,omitzero"`
	// Trouble says why it has failed, or what it waits for.
	Trouble string `json:"trouble,omitzero"`
	// Written counts its results, and SetAside the items and spans that have none.
	Written  int64 `json:"written"`
	SetAside int64 `json:"set_aside"`
	PipelineCost
	// Hosts has where each stage last ran, by its name, while the pipeline runs.
	Hosts map[string]string `json:"hosts,omitempty"`
}

// PipelineCost counts the source's records that a Quality dropped or reduced, and those that missed its bound.
type PipelineCost struct {
	Dropped int64 `json:"dropped,omitzero"`
	Reduced int64 `json:"reduced,omitzero"`
	Late    int64 `json:"late,omitzero"`
}

// NoPipeline is the error for a name that no pipeline has.
func NoPipeline(name string) error {
	return Errorf(CodeNotFound, "there is no pipeline %.70q; `gemsctl pipeline ls` lists them", name)
}

// PipelinesRequest names one pipeline, or with no Name all.
type PipelinesRequest struct {
	Name string `json:"name,omitzero"`
}

// PipelineAction is what ChangePipeline does.
type PipelineAction string

// The actions. Removing a pipeline keeps its results and their lineage.
const (
	PipelineStop   PipelineAction = "stop"
	PipelineResume PipelineAction = "resume"
	PipelineRemove PipelineAction = "remove"
)

// PipelineRequest changes one pipeline.
type PipelineRequest struct {
	Name   string         `json:"name"`
	Action PipelineAction `json:"action"`
	DryRun bool           `json:"dry_run,omitzero"`
}

// PipelineLog has the end of a pipeline's log, which is any bytes.
type PipelineLog struct {
	Log      string         `json:"log"`
	SetAside []SetAsideItem `json:"set_aside"`
}

// SetAsideItem is an item, or the first of a span, on which a stage kept failing.
type SetAsideItem struct {
	Stage string `json:"stage"`
	// From is the stream, file or stateful stage that it came from, and Position counts the records or lines there.
	From     Path   `json:"from"`
	Position int64  `json:"position"`
	Items    int64  `json:"items"`
	Reason   string `json:"reason"`
}

// StartPipeline implements Service.
func (r *Remote) StartPipeline(ctx context.Context, spec PipelineSpec) (Pipeline, error) {
	return callRemote[Pipeline](ctx, r, "StartPipeline", spec, NoProgress)
}

// Pipelines implements Service.
func (r *Remote) Pipelines(ctx context.Context, req PipelinesRequest) ([]Pipeline, error) {
	return callRemote[[]Pipeline](ctx, r, "Pipelines", req, NoProgress)
}

// ChangePipeline implements Service.
func (r *Remote) ChangePipeline(ctx context.Context, req PipelineRequest) (Pipeline, error) {
	return callRemote[Pipeline](ctx, r, "ChangePipeline", req, NoProgress)
}

// PipelineLog implements Service.
func (r *Remote) PipelineLog(ctx context.Context, req PipelinesRequest) (PipelineLog, error) {
	return callRemote[PipelineLog](ctx, r, "PipelineLog", req, NoProgress)
}
