package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/gems-archive/gems/client"
)

func (c *caller) mayRunPipeline(spec client.PipelineSpec) error {
	return cmp.Or(c.mayRun(spec.Output), c.mayRead(spec.Reads()...))
}

// MayRunPipeline says why the caller may not run a pipeline, if that is so.
func (g *Guard) MayRunPipeline(ctx context.Context, spec client.PipelineSpec) error {
	return g.caller(ctx).mayRunPipeline(spec)
}

// StartPipeline implements client.Service.
func (g *Guard) StartPipeline(ctx context.Context, spec client.PipelineSpec) (client.Pipeline, error) {
	c := g.caller(ctx)
	return pass(ctx, c, c.mayRunPipeline(spec), g.archive.StartPipeline, spec)
}

// Pipelines implements client.Service. It leaves out those that touch anything which the caller may not read.
func (g *Guard) Pipelines(ctx context.Context, req client.PipelinesRequest) ([]client.Pipeline, error) {
	c := g.caller(ctx)
	list, err := pass(ctx, c, c.mayRead(), g.archive.Pipelines, req)
	list = slices.DeleteFunc(list, func(p client.Pipeline) bool { return !c.read.coversAll(append(p.Reads(), p.Output)) })
	if req.Name != "" && (err == nil && len(list) == 0 || client.CodeOf(err) == client.CodeNotFound) {
		err = client.NoPipeline(req.Name)
	}
	return list, err
}

func (g *Guard) pipeline(ctx context.Context, name string) (client.Pipeline, error) {
	list, err := g.Pipelines(ctx, client.PipelinesRequest{Name: name})
	if err != nil || name == "" {
		return client.Pipeline{}, cmp.Or(err, client.NoPipeline(name))
	}
	return list[0], nil
}

// ChangePipeline implements client.Service.
func (g *Guard) ChangePipeline(ctx context.Context, req client.PipelineRequest) (client.Pipeline, error) {
	c := g.caller(ctx)
	if err := c.mayRun(); err != nil {
		return client.Pipeline{}, err
	}
	p, err := g.pipeline(ctx, req.Name)
	return pass(ctx, c, cmp.Or(err, c.mayRunPipeline(p.PipelineSpec)), g.archive.ChangePipeline, req)
}

// PipelineLog implements client.Service.
func (g *Guard) PipelineLog(ctx context.Context, req client.PipelinesRequest) (client.PipelineLog, error) {
	_, err := g.pipeline(ctx, req.Name)
	return pass(ctx, g.caller(ctx), err, g.archive.PipelineLog, req)
}
