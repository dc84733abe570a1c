package web

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/present"
)

const (
	evictedExpr  = `state == "evicted"`
	evictedShown = 10
	// valuePrefix comes before the name of a parameter in a form.
	valuePrefix = "value."
)

func (d *dashboard) results(v *visit) (page, error) {
	offerings, err := d.svc.Offerings(v.ctx)
	if err != nil {
		return page{}, err
	}
	evicted, err := recall(d, v, question[client.MatchPage]{name: "evicted", ask: func(ctx context.Context) (client.MatchPage, error) {
		return d.svc.Match(ctx, client.MatchRequest{Expr: evictedExpr, Limit: evictedShown})
	}})
	pending := errors.Is(err, errPending)
	if pending {
		err = nil
	}
	requests, refresh := d.requests.of(v.token), steadily
	if pending || slices.ContainsFunc(requests, request.working) {
		refresh = soon
	}
	return page{Name: "results", Section: "results", Title: "Results", Refresh: refresh, Data: struct {
		Offerings         []client.Offering
		Requests          []request
		Evicted           client.MatchPage
		Expr              string
		Pending, MayWrite bool
	}{offerings, requests, evicted.Value, evictedExpr, pending, v.token.Rights.Include(client.RightsWrite)}}, err
}

// request starts one of three things, each of which the Service may refuse.
func (d *dashboard) request(v *visit) (page, error) {
	path, err := v.path()
	if err != nil {
		return page{}, err
	} else if err := v.ParseForm(); err != nil {
		return page{}, client.Errorf(client.CodeUsage, "the form cannot be read: %v", err)
	}
	switch name := v.query("offering"); {
	case name != "":
		req := client.ResultRequest{Name: name}
		for _, field := range slices.Sorted(maps.Keys(v.PostForm)) {
			if key, isValue := strings.CutPrefix(field, valuePrefix); isValue {
				req.Values = append(req.Values, key+"="+strings.TrimSpace(v.PostForm.Get(field)))
			}
		}
		err = d.start(v, present.CommandLine(append([]string{name}, req.Values...)), func(ctx context.Context) (outcome, error) { return d.run(ctx, req) })
	case path == "":
		err = client.Errorf(client.CodeUsage, "the request names neither a recipe nor a file")
	case v.PostForm.Has("keep"):
		err = d.start(v, "Rebuild and keep "+present.Name(path), func(ctx context.Context) (outcome, error) { return d.keep(ctx, path) })
	default:
		err = d.start(v, "Rebuild "+present.Name(path), func(ctx context.Context) (outcome, error) { return d.rebuild(ctx, path) })
	}
	return page{redirect: "/results"}, err
}

func (d *dashboard) run(ctx context.Context, req client.ResultRequest) (outcome, error) {
	result, err := d.svc.RequestResult(ctx, req, client.NoProgress)
	if err == nil && result.Error != "" {
		err = errors.New(result.Error)
	}
	if err != nil {
		return outcome{Log: result.LogTail}, err
	}
	how := "Made in " + present.RunTime(result.Seconds)
	if result.Reused {
		how = "The archive had this result already"
	}
	message := fmt.Sprintf("%s: %s, %s.", how, present.Count(result.Files, "file"), present.Size(result.Bytes))
	if len(result.Reasons) > 0 {
		message += " It is below its rule: " + result.Reasons[0]
	}
	return outcome{Message: message, Outputs: firstRows(result.Outputs)}, nil
}

func (d *dashboard) keep(ctx context.Context, path client.Path) (outcome, error) {
	report, err := d.svc.Pin(ctx, client.PinRequest{Path: path}, client.NoProgress)
	if err == nil && len(report.Failed) > 0 {
		err = errors.New(report.Failed[0].Reason)
	}
	if err != nil {
		return outcome{}, err
	}
	return outcome{Message: "It is stored, and stays until `gemsctl unpin`.", Outputs: []client.Path{path}}, nil
}

// rebuild reads an evicted file, so that the download that follows need not wait.
func (d *dashboard) rebuild(ctx context.Context, path client.Path) (outcome, error) {
	file, err := d.svc.Where(ctx, client.WhereRequest{Path: path})
	if err == nil && file.State != client.Healthy && file.State != client.Degraded {
		err = client.FetchFile(ctx, d.svc.Fetch, file.ID, func(data []byte, _ int64) (int, error) { return len(data), nil })
	}
	if err != nil {
		return outcome{}, err
	}
	return outcome{Message: "It is ready. After five minutes, a download rebuilds it again.", Download: path}, nil
}
