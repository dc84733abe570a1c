package pipeline

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// group is stages that follow each other on one host, so that nothing travels between them.
// Its Stage is the first, with the settings of all.
type group struct {
	client.Stage
	chain []stage.Command
	// buffered is set once a command has met input that it cannot read live.
	buffered atomic.Bool
}

func (g *group) commands() []stage.Command {
	chain := slices.Clone(g.chain)
	for i := range chain {
		chain[i].Buffered = g.buffered.Load()
	}
	return chain
}

func (g *group) live() bool {
	return !slices.ContainsFunc(g.chain, func(c stage.Command) bool { return !c.Live })
}

// leadersOf returns the index of the first stage in each stage's group.
func leadersOf(stages []client.Stage) []int {
	leaders := make([]int, len(stages))
	for i := 1; i < len(stages); i++ {
		if leaders[i] = i; joins(stages[leaders[i-1]], stages[i]) {
			leaders[i] = leaders[i-1]
		}
	}
	return leaders
}

// adopt takes the settings of the same work. The groups stay as they began, since marks and tapes follow them.
func (r *Record) adopt(spec client.PipelineSpec) error {
	r.leaders, r.Spec = leadersOf(r.Spec.Stages), spec
	for i, s := range spec.Stages {
		if g := spec.Stages[r.leaders[i]]; !slices.Equal(g.On, s.On) || g.SetAside != s.SetAside {
			return usagef("stages %s and %s have run as one since the pipeline began; give them the same on and on_failure", g.Name, s.Name)
		}
	}
	return nil
}

// processes is how many a stateful group keeps running.
func (r *Record) processes(g *group) int {
	if g.live() && r.endless() && !g.NoStandby {
		return 2
	}
	return 1
}

// joins reports whether a stage can join the group that g leads.
func joins(g, s client.Stage) bool {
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
	leaders := r.leaders
	if leaders == nil {
		leaders = leadersOf(r.Spec.Stages)
	}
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
			c.Out, c.Text = cmp.Or(s.Format, client.FormatLines), s.Format == ""
		}
		if out = c.Out; s.Each == client.EachStream {
			c.Name, c.Live = s.Name, out != client.FormatBytes && !c.Uses(stage.InFile) && !c.Uses(stage.OutFile)
		}
		s.Copies = max(s.Copies, 1)
		if leaders[i] == i {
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
	repeats := true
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
