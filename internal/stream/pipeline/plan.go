package pipeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// group is stages that follow each other on one host, so that nothing travels between them.
// Its Stage is the first, with the settings of all.
type group struct {
	client.Stage
	chain []stage.Command
}

func (g *group) live() bool {
	return !slices.ContainsFunc(g.chain, func(c stage.Command) bool { return !c.Live })
}

// takes reports whether a stage can join the group.
func (g *group) takes(s client.Stage) bool {
	if !slices.Equal(g.On, s.On) || g.Reduces != s.Reduces || (g.Each == client.EachStream) != (s.Each == client.EachStream) {
		return false
	}
	// On gemsd nothing travels anyway, and stateless stages that are apart have their own copies and retries.
	onNodes := slices.ContainsFunc(s.On, func(host string) bool { return host != Controller })
	return s.Each == client.EachStream || onNodes && g.SetAside == s.SetAside && (s.Each == client.EachItem || s.Each == g.Each)
}

// plan groups the stages, and works out what passes from each to the next.
func (r *Record) plan(timeout time.Duration) (groups []*group, out client.StreamFormat) {
	out = r.Format
	for i, s := range r.Spec.Stages {
		c := stage.Command{
			Stage: s.Name, Args: s.Command, Env: s.Env, Inputs: s.Inputs, Tools: s.Tools, Sealed: s.Sealed, In: out, Suffix: s.Suffix,
			PerItem: s.Each == client.EachItem, Timeout: cmp.Or(s.Timeout, client.Duration(timeout)), OKExit: s.OKExit,
		}
		switch {
		case r.Spec.AsFiles && i == len(r.Spec.Stages)-1:
			c.Out = client.FormatBytes
		case c.Uses(stage.OutFile) || c.In == client.FormatBytes && s.Each != client.EachStream:
			c.Out = cmp.Or(s.Format, client.FormatBytes)
		default:
			c.Out = cmp.Or(s.Format, client.FormatLines)
		}
		if out = c.Out; s.Each == client.EachStream {
			c.Name, c.Live = s.Name, out != client.FormatBytes && !c.Uses(stage.InFile) && !c.Uses(stage.OutFile)
		}
		s.Copies = max(s.Copies, 1)
		if len(groups) == 0 || !groups[len(groups)-1].takes(s) {
			groups = append(groups, &group{Stage: s, chain: []stage.Command{c}})
			continue
		}
		g := groups[len(groups)-1]
		g.chain, g.Copies, g.Retries = append(g.chain, c), g.Copies+s.Copies, max(g.Retries, s.Retries)
		g.Varies, g.NoStandby = g.Varies || s.Varies, g.NoStandby || s.NoStandby
	}
	return groups, out
}

// endless reports whether the source is followed for as long as it is open.
func (r *Record) endless() bool {
	to := r.Spec.Source.To
	return r.Spec.Source.Stream != "" && (to == nil || to.Kind == client.FromTime && to.Time.After(r.Started))
}

// connect leads a source through the groups.
func (r *run) connect(up flow, groups []*group) flow {
	// A quality leaves out other records each time.
	repeats := r.Spec.Quality == nil
	for _, g := range groups {
		if g.Each == client.EachStream {
			up = r.stateful(g, up, repeats)
		} else {
			up = r.stateless(g, up)
		}
		repeats = false
	}
	return up
}
