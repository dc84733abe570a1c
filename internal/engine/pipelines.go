package engine

import (
	"context"
	"net"
	"path/filepath"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/recipe"
	"github.com/gems-archive/gems/internal/stream/keeper"
	"github.com/gems-archive/gems/internal/stream/mirror"
	"github.com/gems-archive/gems/internal/stream/pipeline"
	"github.com/gems-archive/gems/internal/stream/stage"
	"github.com/gems-archive/gems/metadb"
)

var errPipelinesNeedDaemon = client.Errorf(client.CodeUsage, "pipelines need gemsd, which is not running; start it, or set it up with `gemsctl service install`")

func (e *Engine) newPipelines(stateDir string) *pipeline.Manager {
	guard := access.New(e)
	return pipeline.New(pipeline.Env{
		DB: e.archive.DB, Log: e.archive.Log, Dir: filepath.Join(stateDir, "pipelines"), Service: guard, Hosts: e.stageHosts,
		ActAs: func(ctx context.Context, principal string, spec client.PipelineSpec) (context.Context, error) {
			ctx, err := guard.ActAs(ctx, principal)
			if err != nil {
				return nil, err
			}
			return ctx, guard.MayRunPipeline(ctx, spec)
		},
		NoRoom: func(bytes int64) string {
			return keeper.WhyDiskIsFull(stateDir, e.archive.Fleet.Config().Streams.KeepFree, bytes)
		},
		Executor: func() (executor.Options, time.Duration) {
			cfg := e.archive.Fleet.Config()
			options := recipe.ExecutorOptions(cfg)
			options.Kind = executor.KindLocal
			return options, cfg.Recipes.Timeout
		},
	})
}

func (e *Engine) keepPipelines(ctx context.Context) {
	if err := e.pipelines.Resume(ctx); err != nil && ctx.Err() == nil {
		e.archive.Log.Error().Err(err).Msg("the pipelines could not be resumed; restart gemsd")
	}
	<-ctx.Done()
	e.pipelines.Wait()
}

// stageHosts lists gemsd and the nodes, as hosts for the data of some folders.
func (e *Engine) stageHosts(folders []client.Path) []pipeline.Host {
	cfg := e.archive.Fleet.Config()
	hosts := []pipeline.Host{{Name: pipeline.Controller, Site: cfg.Site}}
	if e.hub == nil {
		return hosts
	}
	for _, peer := range e.hub.Peers() {
		if peer.Name != mesh.Controller {
			hosts = append(hosts, e.stageHost(cfg, peer, folders))
		}
	}
	return hosts
}

func (e *Engine) stageHost(cfg *config.Config, peer mesh.Peer, folders []client.Path) pipeline.Host {
	h := pipeline.Host{Name: string(peer.Name), Site: peer.Site, Lasting: true}
	for i := 0; i < len(folders) && h.Unfit == ""; i++ {
		h.Unfit = mirror.Barred(cfg, folders[i], peer)
	}
	switch beat, alive := e.hub.Heard(peer.Name); {
	case h.Unfit != "":
	case !alive:
		h.Unfit, h.Lasting = "it is down", false
	case beat.Stages == 0:
		h.Unfit = "its owner has not set stages in its " + config.NodeFile
	default:
		h.Slots = beat.Stages
	}
	h.Remote = stage.Remote{
		Host: h.Name,
		Dial: func(ctx context.Context) (net.Conn, error) { return e.nodes.dial(ctx, h.Name) },
		Sign: func(order stage.Order) ([]byte, error) {
			identity, err := mesh.LoadIdentity(cfg.StateDir)
			if err != nil {
				return nil, err
			}
			return identity.Sign(order)
		},
	}
	return h
}

// failedPipelines is empty if there are none.
func failedPipelines(r *metadb.Reader) string {
	failed := 0
	for _, p := range r.Pipelines("") {
		if p.State == client.PipelineFailed {
			failed++
		}
	}
	if failed == 0 {
		return ""
	}
	return fleet.Count(failed, "pipeline has", "pipelines have") + " failed; `gemsctl pipeline ls` says why"
}

// StartPipeline implements client.Service.
func (e *Engine) StartPipeline(ctx context.Context, spec client.PipelineSpec) (client.Pipeline, error) {
	if e.mode != Daemon {
		return client.Pipeline{}, errPipelinesNeedDaemon
	}
	if err := e.mayAdd(ctx); err != nil {
		return client.Pipeline{}, err
	}
	return e.pipelines.Start(ctx, spec, access.PrincipalOf(ctx))
}

// Pipelines implements client.Service.
func (e *Engine) Pipelines(ctx context.Context, req client.PipelinesRequest) ([]client.Pipeline, error) {
	list, err := e.pipelines.List(ctx, req.Name)
	for i := range list {
		if e.mode != Daemon && list[i].State == client.PipelineRunning {
			list[i].Trouble = "it waits for gemsd, which is not running and may have made more results than are counted here"
		}
	}
	return list, err
}

// ChangePipeline implements client.Service.
func (e *Engine) ChangePipeline(ctx context.Context, req client.PipelineRequest) (client.Pipeline, error) {
	if e.mode != Daemon && req.Action == client.PipelineResume {
		return client.Pipeline{}, errPipelinesNeedDaemon
	}
	return e.pipelines.Change(ctx, req, access.PrincipalOf(ctx))
}

// PipelineLog implements client.Service.
func (e *Engine) PipelineLog(ctx context.Context, req client.PipelinesRequest) (client.PipelineLog, error) {
	return e.pipelines.Log(ctx, req.Name)
}

// traceLineage is the lineage of a path through recipes and pipelines.
func (e *Engine) traceLineage(ctx context.Context, path client.Path) (client.Lineage, error) {
	records, complete, err := pipeline.Records(ctx, e)
	if err != nil {
		return client.Lineage{}, err
	}
	streams, err := e.Streams(ctx, client.StreamsRequest{})
	if err != nil {
		return client.Lineage{}, err
	}
	flows := make([]recipe.Flow, len(records))
	for i, r := range records {
		flows[i] = recipe.Flow{Step: r.Step(), Files: r.Files, Kit: r.Kit, Results: r.Results(), Output: r.Spec.Output, AsFiles: r.Spec.AsFiles, Made: r.Made}
		for _, s := range r.Streams {
			flows[i].Streams = append(flows[i].Streams, s.Name)
		}
	}
	lineage, err := e.workshop.Lineage(ctx, path, streams, flows)
	lineage.Incomplete = !complete
	return lineage, err
}
