package recipe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
)

// Files in a job's folder, out of the command's reach.
const (
	// requestName lets the next start of gemsd collect a job that Slurm still runs.
	requestName = "gems-request.json"
	// unstoredName marks a run that ended well, and whose outputs could not be stored.
	unstoredName = "gems-unstored.json"
)

type unstored struct {
	Seconds float64 `json:"seconds"`
	Log     []byte  `json:"log"`
}

// makeAnew runs the command, and stores its outputs with their recipe.
func (m *making) makeAnew(ctx context.Context, j job) error {
	var ran unstored
	if text, err := os.ReadFile(filepath.Join(m.folderOf(j), unstoredName)); err != nil || json.Unmarshal(text, &ran) != nil {
		result, err := m.runCommand(ctx, j)
		if ran = (unstored{result.Elapsed.Seconds(), result.Log}); err != nil {
			return m.fail(ctx, j, err, ran.Log)
		}
	}
	m.Seconds = ran.Seconds
	err := m.inside(j, func(root *os.Root) error {
		outputs, err := collect(root, m.step.Outputs)
		if err != nil {
			return err
		}
		return m.store(ctx, root, outputs, ran.Log)
	})
	switch {
	case err == nil:
		m.clear(j)
		return nil
	case commandFailed(err) || m.setAside(j, ran) != nil:
		return m.fail(ctx, j, err, ran.Log)
	}
	m.Recipe = 0
	return fmt.Errorf("storing the outputs: %w (they are kept for a week, and the same run then stores them without running again)", err)
}

func (m *making) runCommand(ctx context.Context, j job) (executor.Result, error) {
	if !executor.Submitted(m.folderOf(j)) {
		if err := m.supply(ctx, m.draft); err != nil {
			return executor.Result{}, err
		}
	}
	if err := m.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.ApproveKey(m.draft.Key())
		var ids []client.FileID
		for _, p := range m.draft.everything() {
			ids = append(ids, p.ID)
		}
		for _, id := range tx.Derived(ids) {
			tx.CountRead(id)
		}
	}); err != nil {
		return executor.Result{}, err
	}
	j.staged = func(dir string) error {
		return writeJSON(filepath.Join(dir, requestName), client.RunRequest{Steps: []client.Step{m.step}, Replace: m.replace})
	}
	return m.execute(ctx, j)
}

func writeJSON[T any](name string, value T) error {
	text, err := json.Marshal(value)
	return cmp.Or(err, os.WriteFile(name, text, 0o600))
}

// setAside keeps hours of work from being lost to a full store or a name that is taken.
func (m *making) setAside(j job, ran unstored) error {
	dir, err := os.Open(m.folderOf(j))
	if err != nil {
		return err
	}
	defer dir.Close() //nolint:errcheck // it is only read
	// Nothing will check the outputs' bytes, so they must be whole before they are vouched for.
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return err
	}
	return writeJSON(filepath.Join(dir.Name(), unstoredName), ran)
}

// fail clears a run away, all but its log.
func (m *making) fail(ctx context.Context, j job, cause error, log []byte) error {
	m.clear(j)
	if m.Recipe = 0; !commandFailed(cause) {
		return cause
	}
	key := m.draft.Key()
	m.Recipe, m.LogTail = client.FileID(binary.BigEndian.Uint64(key[:])>>2|1<<62), tail(log)
	m.keepFailure(m.Recipe, cause, log)
	cause = withLog(cause, m.Recipe)
	return errors.Join(cause, m.DB.Update(ctx, func(tx *metadb.Tx) {
		tx.Log(metadb.Event{Event: client.Event{Actor: client.Caller(ctx), Action: "failed", Path: m.step.Outputs[0], Reason: "run: " + cause.Error()}, First: m.Recipe, Last: m.Recipe})
	}))
}

func (m *making) store(ctx context.Context, root *os.Root, outputs []client.FileInfo, log []byte) error {
	var parcels []archive.Parcel
	var paths []client.Path
	for _, f := range outputs {
		parcels = append(parcels, archive.Parcel{FileInfo: f, Open: func() (io.ReadCloser, error) { return root.Open(string(f.Path)) }})
		if f.Kind != client.KindFolder {
			paths = append(paths, f.Path)
		}
	}
	logFile := client.FileInfo{Kind: client.KindFile, Size: int64(len(log))}
	var err error
	if failure := m.DB.View(ctx, func(r *metadb.Reader) { logFile.Path, _, err = m.SurveyIn(r).Anchor(m.draft.told(paths)) }); failure != nil || err != nil {
		return cmp.Or(failure, err)
	}
	parcels = append(parcels, archive.Parcel{FileInfo: logFile, Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(log)), nil }})
	m.draft.Files, m.draft.Seconds = len(paths), m.Seconds
	return m.Deposit(ctx, parcels, 0, func(a *archive.Amendment, stored []metadb.Record) error {
		files, recipe := stored[:len(outputs)], stored[len(outputs)]
		if err := m.draft.record(a, &recipe, paths); err != nil {
			return err
		}
		for i := range files {
			if files[i].Meta = m.step.Meta; files[i].Kind != client.KindFolder {
				files[i].Made = journal.Made{Recipe: recipe.ID, Output: files[i].Path}
			}
		}
		m.Recipe, a.Event = recipe.ID, client.Event{Action: "added", Reason: "run of " + m.step.Command[0]}
		return m.place(a, files, files)
	})
}

// Resume ties the workshop to a daemon's life, and collects the runs that an
// earlier one left with Slurm. begin comes before each.
func (w *Workshop) Resume(life context.Context, begin func() error) error {
	w.mu.Lock()
	w.life = life
	w.mu.Unlock()
	b, err := w.currentBench(life)
	if err != nil {
		return err
	}
	var runs errgroup.Group
	for _, f := range oldestFirst(b.jobs) {
		var req client.RunRequest
		dir := filepath.Join(b.jobs, f.Name())
		if text, err := os.ReadFile(filepath.Join(dir, requestName)); err != nil || !executor.Submitted(dir) || json.Unmarshal(text, &req) != nil {
			continue
		}
		runs.Go(func() error {
			if err := begin(); err != nil {
				return err
			}
			// If its inputs have changed meanwhile, it is run anew, once.
			results, err := w.Make(life, req, client.NoProgress)
			if life.Err() == nil {
				_ = os.Remove(filepath.Join(dir, requestName)) // it has gone with its folder, as a rule
			}
			if err == nil && results[0].Error != "" {
				err = fmt.Errorf("%q: %s", results[0].Outputs[0], results[0].Error)
			}
			return err
		})
	}
	return runs.Wait()
}
