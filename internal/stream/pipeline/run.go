package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream/stage"
	"github.com/gems-archive/gems/metadb"
)

// In a pipeline's folder.
const (
	recordFile    = "record.json"
	kitFolder     = "kit"
	scratchFolder = "scratch"
)

// recheckEvery is how often a running pipeline's rights, and those of its nodes, are looked at again.
const recheckEvery = 5 * time.Second

// run is a pipeline from one start or resumption until it ends.
type run struct {
	*Record
	env     *Env
	svc     client.Service
	dir     string
	scratch stage.Scratch
	runner  *stage.Runner
	log     *logbook
	placer  *placer
	// paths are the folders whose rules decide which nodes may take part.
	paths   []client.Path
	written atomic.Int64
	cost    meter
	waiting atomic.Pointer[string]

	stop  context.CancelFunc
	ended chan struct{}
}

func (r *Record) folders() []client.Path {
	folders := []client.Path{r.Spec.Output}
	for _, s := range r.Streams {
		folders = append(folders, s.Name)
	}
	for _, pin := range slices.Concat(r.Files, r.Kit) {
		folders = append(folders, pin.Path.Parent())
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// execute returns nil once all results are stored.
func (r *run) execute(ctx context.Context, p metadb.Pipeline) (err error) {
	if r.Record, err = loadRecord(r.dir); err != nil {
		return fmt.Errorf("%w; remove the pipeline, and start it with another output", err)
	}
	if err := r.adopt(p.PipelineSpec); err != nil {
		return err
	}
	r.paths = r.folders()
	if ctx, err = r.env.ActAs(client.WithCaller(ctx, p.Owner), p.Principal, r.Spec); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go recheck(ctx, stop, func() error {
		_, err := r.env.ActAs(ctx, p.Principal, r.Spec)
		return err
	})
	if err := cmp.Or(executor.Remove(string(r.scratch)), os.Mkdir(string(r.scratch), 0o700)); err != nil {
		return err
	}
	defer executor.Remove(string(r.scratch)) //nolint:errcheck // or the next run does
	var at checkpoint
	if err := json.Unmarshal([]byte(cmp.Or(p.Checkpoint, "{}")), &at); err != nil {
		return err
	}
	if !at.Complete {
		if err := r.produce(ctx, &at); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	r.cost.set(at.Cost)
	if r.written.Store(at.Written); r.Spec.AsFiles {
		return nil
	}
	return r.persist(ctx, func() error {
		_, err := r.svc.ChangeStream(ctx, client.StreamRequest{Name: r.Spec.Output, Action: client.StreamClose})
		return outageIfFailed(err)
	})
}

// recheck ends ctx once what allowed it no longer holds.
func recheck(ctx context.Context, stop context.CancelCauseFunc, check func() error) {
	for {
		if err := sleep.For(ctx, recheckEvery); err != nil {
			return
		}
		if err := check(); err != nil {
			stop(err)
		}
	}
}

func (r *run) produce(ctx context.Context, at *checkpoint) (err error) {
	options, timeout := r.env.Executor()
	r.runner = &stage.Runner{Executor: executor.New(options), Scratch: r.scratch, Kit: filepath.Join(r.dir, kitFolder)}
	if groups, format := r.plan(timeout); r.Spec.AsFiles {
		err = r.storeFiles(ctx, r.connect(r.cost.stamp(r.source), groups), at)
	} else {
		err = r.publish(ctx, r.connect(r.cost.stamp(r.source), groups), format)
	}
	if err != nil {
		return err
	}
	*at = checkpoint{Written: r.written.Load(), Cost: r.cost.total(), Complete: true}
	return r.save(ctx, *at)
}

func (r *run) save(ctx context.Context, at checkpoint) error {
	text, err := json.Marshal(at)
	if err != nil {
		return err
	}
	return r.env.DB.Update(ctx, func(tx *metadb.Tx) { tx.CheckpointPipeline(r.Spec.Name, string(text)) })
}

func (r *run) setAside(ctx context.Context, after *mark, item client.SetAsideItem) error {
	place, err := json.Marshal(after.place())
	if err != nil {
		return err
	}
	var count int
	err = r.env.DB.Update(ctx, func(tx *metadb.Tx) { count = tx.SetAside(r.Spec.Name, item.Stage+string(place), item) })
	if err == nil && count > client.MaxSetAside {
		return fmt.Errorf("more than %d items have been set aside; see `gemsctl pipeline log`, and mend stage %s", client.MaxSetAside, item.Stage)
	}
	return err
}
