package api_test

import (
	"context"

	"github.com/gems-archive/gems/client"
)

func (f fake) Doctor(ctx context.Context) (client.DoctorReport, error) {
	return ask[client.DoctorReport](ctx, f, "Doctor", nil, nil)
}

func (f fake) Links(ctx context.Context) (client.LinkMap, error) {
	return ask[client.LinkMap](ctx, f, "Links", nil, nil)
}

func (f fake) ProbeLinks(ctx context.Context, progress client.ProgressFunc) (client.LinkMap, error) {
	return ask[client.LinkMap](ctx, f, "ProbeLinks", nil, progress)
}

func (f fake) Match(ctx context.Context, req client.MatchRequest) (client.MatchPage, error) {
	return ask[client.MatchPage](ctx, f, "Match", req, nil)
}

func (f fake) GetMeta(ctx context.Context, req client.GetMetaRequest) (client.Meta, error) {
	return ask[client.Meta](ctx, f, "GetMeta", req, nil)
}

func (f fake) MetaKeys(ctx context.Context) ([]string, error) {
	return ask[[]string](ctx, f, "MetaKeys", nil, nil)
}

func (f fake) SetMeta(ctx context.Context, req client.SetMetaRequest) (client.SetMetaReport, error) {
	return ask[client.SetMetaReport](ctx, f, "SetMeta", req, nil)
}

func (f fake) AddNode(ctx context.Context, req client.AddNodeRequest) (client.NodeInvitation, error) {
	return ask[client.NodeInvitation](ctx, f, "AddNode", req, nil)
}

func (f fake) Nodes(ctx context.Context) (client.NodeList, error) {
	return ask[client.NodeList](ctx, f, "Nodes", nil, nil)
}

func (f fake) RevokeNode(ctx context.Context, req client.RevokeNodeRequest) (client.Node, error) {
	return ask[client.Node](ctx, f, "RevokeNode", req, nil)
}

func (f fake) Make(ctx context.Context, req client.RunRequest, progress client.ProgressFunc) ([]client.RunResult, error) {
	return ask[[]client.RunResult](ctx, f, "Make", req, progress)
}

func (f fake) AddRecipe(ctx context.Context, req client.AddRecipeRequest) (client.Recipe, error) {
	return ask[client.Recipe](ctx, f, "AddRecipe", req, nil)
}

func (f fake) Recipes(ctx context.Context, req client.RecipesRequest) ([]client.Recipe, error) {
	return ask[[]client.Recipe](ctx, f, "Recipes", req, nil)
}

func (f fake) RecipeLog(ctx context.Context, req client.RecipeLogRequest) (client.RecipeLog, error) {
	return ask[client.RecipeLog](ctx, f, "RecipeLog", req, nil)
}

func (f fake) Trial(ctx context.Context, req client.TrialRequest, progress client.ProgressFunc) ([]client.TrialResult, error) {
	return ask[[]client.TrialResult](ctx, f, "Trial", req, progress)
}

func (f fake) Approve(ctx context.Context, req client.ApproveRequest) (client.ApproveReport, error) {
	return ask[client.ApproveReport](ctx, f, "Approve", req, nil)
}

func (f fake) Lineage(ctx context.Context, req client.LineageRequest) (client.Lineage, error) {
	return ask[client.Lineage](ctx, f, "Lineage", req, nil)
}

func (f fake) Forecast(ctx context.Context, req client.ForecastRequest) (client.Forecast, error) {
	return ask[client.Forecast](ctx, f, "Forecast", req, nil)
}

func (f fake) Pin(ctx context.Context, req client.PinRequest, progress client.ProgressFunc) (client.PinReport, error) {
	return ask[client.PinReport](ctx, f, "Pin", req, progress)
}

func (f fake) Plan(ctx context.Context, req client.PlanRequest, progress client.ProgressFunc) (client.PlanReport, error) {
	return ask[client.PlanReport](ctx, f, "Plan", req, progress)
}

func (f fake) Init(ctx context.Context) (client.InitReport, error) {
	return ask[client.InitReport](ctx, f, "Init", nil, nil)
}

func (f fake) ChangeStore(ctx context.Context, req client.StoreRequest) (client.StoreReport, error) {
	return ask[client.StoreReport](ctx, f, "ChangeStore", req, nil)
}

func (f fake) Drain(ctx context.Context, req client.DrainRequest, progress client.ProgressFunc) (client.DrainReport, error) {
	return ask[client.DrainReport](ctx, f, "Drain", req, progress)
}

func (f fake) Rebalance(ctx context.Context, req client.RebalanceRequest, progress client.ProgressFunc) (client.RebalanceReport, error) {
	return ask[client.RebalanceReport](ctx, f, "Rebalance", req, progress)
}

func (f fake) Offer(ctx context.Context, req client.OfferRequest) (client.OfferReply, error) {
	return ask[client.OfferReply](ctx, f, "Offer", req, nil)
}

func (f fake) Fit(ctx context.Context, req client.FitRequest) (client.FitReport, error) {
	return ask[client.FitReport](ctx, f, "Fit", req, nil)
}

func (f fake) List(ctx context.Context, req client.ListRequest) (client.ListPage, error) {
	return ask[client.ListPage](ctx, f, "List", req, nil)
}

func (f fake) Where(ctx context.Context, req client.WhereRequest) (client.Retrieval, error) {
	return ask[client.Retrieval](ctx, f, "Where", req, nil)
}

func (f fake) Remove(ctx context.Context, req client.RemoveRequest) (client.ChangeReport, error) {
	return ask[client.ChangeReport](ctx, f, "Remove", req, nil)
}

func (f fake) Undelete(ctx context.Context, req client.UndeleteRequest) (client.ChangeReport, error) {
	return ask[client.ChangeReport](ctx, f, "Undelete", req, nil)
}

func (f fake) Move(ctx context.Context, req client.MoveRequest) (client.ChangeReport, error) {
	return ask[client.ChangeReport](ctx, f, "Move", req, nil)
}

func (f fake) Status(ctx context.Context) (client.Status, error) {
	return ask[client.Status](ctx, f, "Status", nil, nil)
}

func (f fake) Problems(ctx context.Context, req client.ProblemsRequest) ([]client.Problem, error) {
	return ask[[]client.Problem](ctx, f, "Problems", req, nil)
}

func (f fake) Risk(ctx context.Context, req client.RiskRequest) (client.RiskReport, error) {
	return ask[client.RiskReport](ctx, f, "Risk", req, nil)
}

func (f fake) Snapshot(ctx context.Context) (client.Snapshot, error) {
	return ask[client.Snapshot](ctx, f, "Snapshot", nil, nil)
}

func (f fake) Usage(ctx context.Context, req client.UsageRequest) (client.Usage, error) {
	return ask[client.Usage](ctx, f, "Usage", req, nil)
}

func (f fake) Log(ctx context.Context, req client.LogRequest) ([]client.Event, error) {
	return ask[[]client.Event](ctx, f, "Log", req, nil)
}

func (f fake) TestNotify(ctx context.Context) (client.NotifyReport, error) {
	return ask[client.NotifyReport](ctx, f, "TestNotify", nil, nil)
}

func (f fake) Audit(ctx context.Context, req client.AuditRequest, progress client.ProgressFunc) (client.AuditReport, error) {
	return ask[client.AuditReport](ctx, f, "Audit", req, progress)
}

func (f fake) Repair(ctx context.Context, req client.RepairRequest, progress client.ProgressFunc) (client.RepairReport, error) {
	return ask[client.RepairReport](ctx, f, "Repair", req, progress)
}

func (f fake) Steer(ctx context.Context, req client.SteerRequest) (client.SteerReport, error) {
	return ask[client.SteerReport](ctx, f, "Steer", req, nil)
}

func (f fake) GC(ctx context.Context, req client.GCRequest, progress client.ProgressFunc) (client.GCReport, error) {
	return ask[client.GCReport](ctx, f, "GC", req, progress)
}

func (f fake) Recover(ctx context.Context, progress client.ProgressFunc) (client.RecoverReport, error) {
	return ask[client.RecoverReport](ctx, f, "Recover", nil, progress)
}

func (f fake) TakeOver(ctx context.Context) (client.TakeOverReport, error) {
	return ask[client.TakeOverReport](ctx, f, "TakeOver", nil, nil)
}

func (f fake) Estimate(ctx context.Context, req client.EstimateRequest) (client.Estimate, error) {
	return ask[client.Estimate](ctx, f, "Estimate", req, nil)
}

func (f fake) Replicate(ctx context.Context, req client.ReplicateRequest, progress client.ProgressFunc) (client.ReplicateReport, error) {
	return ask[client.ReplicateReport](ctx, f, "Replicate", req, progress)
}

func (f fake) Release(ctx context.Context, req client.ReleaseRequest) (client.ChangeReport, error) {
	return ask[client.ChangeReport](ctx, f, "Release", req, nil)
}

func (f fake) AddToken(ctx context.Context, req client.AddTokenRequest) (client.IssuedToken, error) {
	return ask[client.IssuedToken](ctx, f, "AddToken", req, nil)
}

func (f fake) Tokens(ctx context.Context) ([]client.Token, error) {
	return ask[[]client.Token](ctx, f, "Tokens", nil, nil)
}

func (f fake) RevokeToken(ctx context.Context, req client.RevokeTokenRequest) (client.Token, error) {
	return ask[client.Token](ctx, f, "RevokeToken", req, nil)
}

func (f fake) Adopt(ctx context.Context, req client.AdoptRequest, progress client.ProgressFunc) (client.PutReply, error) {
	return ask[client.PutReply](ctx, f, "Adopt", req, progress)
}

func (f fake) Deliver(ctx context.Context, req client.DeliverRequest) error {
	return f.answer(ctx, "Deliver", req, nil, nil)
}

func (f fake) Streams(ctx context.Context, req client.StreamsRequest) ([]client.Stream, error) {
	return ask[[]client.Stream](ctx, f, "Streams", req, nil)
}

func (f fake) StreamHosts(ctx context.Context, req client.StreamHostsRequest) (client.StreamHosts, error) {
	return ask[client.StreamHosts](ctx, f, "StreamHosts", req, nil)
}

func (f fake) ChangeStream(ctx context.Context, req client.StreamRequest) (client.Stream, error) {
	return ask[client.Stream](ctx, f, "ChangeStream", req, nil)
}

func (f fake) History(ctx context.Context, req client.HistoryRequest) (client.History, error) {
	return ask[client.History](ctx, f, "History", req, nil)
}

func (f fake) AddOffering(ctx context.Context, req client.Offering) (client.Offering, error) {
	return ask[client.Offering](ctx, f, "AddOffering", req, nil)
}

func (f fake) Offerings(ctx context.Context) ([]client.Offering, error) {
	return ask[[]client.Offering](ctx, f, "Offerings", nil, nil)
}

func (f fake) Withdraw(ctx context.Context, req client.WithdrawRequest) (client.Offering, error) {
	return ask[client.Offering](ctx, f, "Withdraw", req, nil)
}

func (f fake) RequestResult(ctx context.Context, req client.ResultRequest, progress client.ProgressFunc) (client.RunResult, error) {
	return ask[client.RunResult](ctx, f, "RequestResult", req, progress)
}

func (f fake) Subscriptions(ctx context.Context, req client.FollowersRequest) ([]client.Subscription, error) {
	return ask[[]client.Subscription](ctx, f, "Subscriptions", req, nil)
}

func (f fake) SaveSubscription(ctx context.Context, req client.Subscription) (client.Subscription, error) {
	return ask[client.Subscription](ctx, f, "SaveSubscription", req, nil)
}

func (f fake) RemoveSubscription(ctx context.Context, req client.RemoveFollowerRequest) (client.Subscription, error) {
	return ask[client.Subscription](ctx, f, "RemoveSubscription", req, nil)
}

func (f fake) Triggers(ctx context.Context, req client.FollowersRequest) ([]client.Trigger, error) {
	return ask[[]client.Trigger](ctx, f, "Triggers", req, nil)
}

func (f fake) AddTrigger(ctx context.Context, req client.AddTriggerRequest) (client.Trigger, error) {
	return ask[client.Trigger](ctx, f, "AddTrigger", req, nil)
}

func (f fake) RemoveTrigger(ctx context.Context, req client.RemoveFollowerRequest) (client.Trigger, error) {
	return ask[client.Trigger](ctx, f, "RemoveTrigger", req, nil)
}

func (f fake) StartPipeline(ctx context.Context, spec client.PipelineSpec) (client.Pipeline, error) {
	return ask[client.Pipeline](ctx, f, "StartPipeline", spec, nil)
}

func (f fake) Pipelines(ctx context.Context, req client.PipelinesRequest) ([]client.Pipeline, error) {
	return ask[[]client.Pipeline](ctx, f, "Pipelines", req, nil)
}

func (f fake) ChangePipeline(ctx context.Context, req client.PipelineRequest) (client.Pipeline, error) {
	return ask[client.Pipeline](ctx, f, "ChangePipeline", req, nil)
}

func (f fake) PipelineLog(ctx context.Context, req client.PipelinesRequest) (client.PipelineLog, error) {
	return ask[client.PipelineLog](ctx, f, "PipelineLog", req, nil)
}
