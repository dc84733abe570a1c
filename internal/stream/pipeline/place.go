package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// Controller is gemsd's name as a host.
const Controller = "gemsd"

const (
	// shunFor is how long a host that has failed is the last choice.
	shunFor = 5 * time.Second
)

// Host is a place to run stages.
type Host struct {
	Name, Site string
	// Unfit says why it cannot run this pipeline's stages now, and Lasting that waiting will not change that.
	Unfit   string
	Lasting bool
	// Slots is how many groups a node runs at once. It is zero for gemsd, or if it is not known.
	Slots int
	// Remote reaches a node. The pipeline fills in its folders.
	Remote stage.Remote
}

// candidates returns the hosts that a stage names and that are fit, or else why there are none.
func candidates(hosts []Host, on []string) (fit []Host, lasting bool, _ error) {
	if len(on) == 0 {
		on = []string{Controller}
	}
	var reasons []string
	lasting = true
	for _, h := range hosts {
		switch named := slices.Contains(on, client.AnyHost) || slices.Contains(on, h.Name) || slices.Contains(on, h.Site); {
		case named && h.Unfit == "":
			fit = append(fit, h)
		case named:
			reasons, lasting = append(reasons, h.Name+": "+h.Unfit), lasting && h.Lasting
		}
	}
	if len(fit) > 0 {
		return fit, false, nil
	}
	return nil, lasting, fmt.Errorf("no host in %s can run it (%s); see `gemsctl node ls`", strings.Join(on, ", "), cmp.Or(strings.Join(reasons, "; "), "there is no such node or site"))
}

// placer shares a pipeline's work among hosts.
type placer struct {
	mu sync.Mutex
	// busy counts the runs of a group on a host, and turn has the number of the last.
	busy, turn map[[2]string]int
	turns      int
	failed     map[string]time.Time
	// last has the host of each stage, and waiting why some have none.
	last, waiting map[string]string
}

func newPlacer() *placer {
	return &placer{busy: map[[2]string]int{}, turn: map[[2]string]int{}, failed: map[string]time.Time{}, last: map[string]string{}, waiting: map[string]string{}}
}

// choose prefers a host that works, then for a stage that reduces one at the source's site, and then the least busy.
func (p *placer) choose(g *group, fit []Host, sourceSite string) (_ Host, release func(failed bool)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rank := func(h Host) []int {
		rank := []int{0, 0, p.busy[[2]string{g.Name, h.Name}], p.turn[[2]string{g.Name, h.Name}]}
		if time.Since(p.failed[h.Name]) < shunFor {
			rank[0] = 1
		}
		if g.Reduces && h.Site != sourceSite {
			rank[1] = 1
		}
		return rank
	}
	h := slices.MinFunc(fit, func(a, b Host) int { return slices.Compare(rank(a), rank(b)) })
	key := [2]string{g.Name, h.Name}
	p.turns++
	p.busy[key], p.turn[key] = p.busy[key]+1, p.turns
	return h, func(failed bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.busy[key]--; failed {
			p.failed[h.Name] = time.Now()
		}
	}
}

// working notes that a host has given a group's output.
func (p *placer) working(g *group, host string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range g.chain {
		p.last[c.Stage] = host
	}
	delete(p.waiting, g.Name)
}

// wait notes why a group cannot run, and reports whether that is news.
func (p *placer) wait(g *group, cause error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	was := p.waiting[g.Name]
	p.waiting[g.Name] = fmt.Sprintf("stage %s waits: %v", g.Name, cause)
	return was != p.waiting[g.Name]
}

func (p *placer) report() (hosts map[string]string, trouble string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.last), strings.Join(slices.Sorted(maps.Values(p.waiting)), "; ")
}

// errHost says that a run broke off through no fault of its command or its data. It is tried again without limit.
var errHost = errors.New("the host failed")

// attempt runs a group once on the best host. It returns a *stage.Failure, errHost, or an error that ends the pipeline.
func (r *run) attempt(ctx context.Context, g *group, in stage.Feed, out func(host string, items []stage.Item) error, log stage.Log) (host string, err error) {
	var paths []client.Path
	if len(g.On) > 0 { // gemsd may see everything
		paths = r.paths
	}
	hosts := r.env.Hosts(paths)
	fit, _, err := candidates(hosts, g.On)
	if err != nil {
		return "", r.hostFailed(g, err)
	}
	// gemsd is first, and has the source.
	h, release := r.placer.choose(g, fit, hosts[0].Site)
	execute := r.runner.Run
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if h.Name != Controller {
		h.Remote.Kit, h.Remote.KitID, h.Remote.Scratch = r.runner.Kit, r.ID, r.scratch
		execute = h.Remote.Run
		go recheck(running, stop, func() error {
			if _, lasting, err := candidates(r.env.Hosts(paths), []string{h.Name}); lasting {
				return err
			}
			return nil
		})
	}
	// What goes wrong before or after the group is not the group's failure, even if it is another's.
	var inErr, outErr error
	err = execute(running, g.commands(), func(ctx context.Context, yield stage.Sink) error {
		refused := false
		err := in(ctx, func(items []stage.Item) error {
			err := yield(items)
			refused = refused || err != nil
			return err
		})
		if !refused && ctx.Err() == nil {
			inErr = err
		}
		return err
	}, func(items []stage.Item) error {
		outErr = out(h.Name, items)
		return outErr
	}, log)
	_, commandFailed := errors.AsType[*stage.Failure](err)
	outside := cmp.Or(ctx.Err(), inErr, outErr)
	hostFailed := err != nil && outside == nil && !commandFailed
	switch release(hostFailed); {
	case err == nil:
		return h.Name, nil
	case outside != nil:
		return h.Name, errors.New(outside.Error())
	case hostFailed:
		return h.Name, r.hostFailed(g, fmt.Errorf("%s: %w", h.Name, err))
	}
	return h.Name, err
}

func (r *run) hostFailed(g *group, cause error) error {
	if r.placer.wait(g, cause) {
		r.log.note(g.Name, cause.Error())
	}
	return errHost
}

// backoff keeps a failure that comes at once from being tried in a tight loop.
var backoff = sleep.Backoff{First: 50 * time.Millisecond, Longest: time.Second}
