package api

import "github.com/gems-archive/gems/client"

func (s *server) routePipelines(svc client.PipelineService) {
	unary(s, "StartPipeline", svc.StartPipeline)
	unary(s, "Pipelines", svc.Pipelines)
	unary(s, "ChangePipeline", svc.ChangePipeline)
	unary(s, "PipelineLog", svc.PipelineLog)
}
