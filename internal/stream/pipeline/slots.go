package pipeline

import (
	"context"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
)

// checkHosts refuses a pipeline whose stages would wait for ever for a place to run.
func (r *Record) checkHosts(ctx context.Context, hosts []Host) error {
	groups, _ := r.plan(0)
	for _, g := range groups {
		if _, lasting, err := candidates(hosts, g.On); lasting {
			return usagef("stage %s: %v", g.Name, err)
		}
		if err := r.checkSlots(groups, possible(hosts, g)); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(groups, func(g *group) bool { return len(g.On) == 0 }) {
		return executor.CanConfine(ctx)
	}
	return nil
}

// pool is hosts that a group may run on, now or once they are back.
type pool struct {
	all   []Host
	names []string
	// slots is their sum, and open says that one has no known limit.
	slots int
	open  bool
}

func possible(hosts []Host, g *group) pool {
	p := pool{all: hosts}
	for _, h := range hosts {
		if _, lasting, _ := candidates([]Host{h}, g.On); !lasting {
			p.names, p.slots, p.open = append(p.names, h.Name), p.slots+h.Slots, p.open || h.Slots == 0
		}
	}
	return p
}

// checkSlots counts the groups that can run nowhere else. Stateful ones keep their slots, and all the others can share one.
func (r *Record) checkSlots(groups []*group, p pool) error {
	var kept, shared, count int
	for _, g := range groups {
		if slices.ContainsFunc(possible(p.all, g).names, func(name string) bool { return !slices.Contains(p.names, name) }) {
			continue
		}
		if count++; g.Each == client.EachStream {
			kept += r.processes(g)
		} else {
			shared = 1
		}
	}
	// A standby that finds no slot holds up nothing if its group is alone.
	if p.open || count == 1 || kept+shared <= p.slots {
		return nil
	}
	return usagef("the stages on %s need %d slots at once, and there are %d; raise stages in node.yaml, name more hosts in on, or save a stateful stage's second slot with standby: false",
		strings.Join(p.names, ", "), kept+shared, p.slots)
}
