//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// The archive holds so many puts that will be removed, and one put in keepOneIn for good.
	transientPuts, keepOneIn = 20, 10

	soakStreamName = "live/probe"
	batchRecords   = 50
)

// soakFiles puts, gets and removes, and remembers what it was promised.
type soakFiles struct {
	*soak
	puts            int
	acknowledged    int
	kept, transient []soakPut
	// doubtful has the folders of puts and removals that did not end, and removed those that did.
	doubtful, removed []string
}

type soakPut struct {
	folder string
	data   dataset
}

func (f *soakFiles) step(ctx context.Context, random *rand.Rand) error {
	switch draw := random.IntN(20); {
	case len(f.doubtful) > 0:
		return f.clearDoubt(ctx, random)
	case len(f.transient) > transientPuts:
		// What is removed is read first, or its loss would go unseen.
		i := random.IntN(len(f.transient))
		got, err := f.get(ctx, random, f.transient[i])
		if got {
			f.doubtful, f.transient = append(f.doubtful, f.transient[i].folder), slices.Delete(f.transient, i, i+1)
		}
		return err
	case draw < 3:
		_, err := f.try(ctx, random, "gc", "--yes")
		return err
	case draw < 8 && len(f.kept) > 0:
		_, err := f.get(ctx, random, f.kept[random.IntN(len(f.kept))])
		return err
	}
	return f.put(ctx, random)
}

func (f *soakFiles) put(ctx context.Context, random *rand.Rand) error {
	f.puts++
	keep, content := f.puts%keepOneIn == 1, small(20)
	if !keep && random.IntN(5) == 0 {
		content = shape{files: 1, size: 4 * mib}
	}
	content.batch = uint64(f.puts)
	source, err := f.scratch("in")
	p := soakPut{folder: path.Join(archivePath, fmt.Sprint(f.puts))}
	if err == nil {
		p.data, err = content.create(ctx, source)
	}
	if err != nil {
		return err
	}
	done, err := f.try(ctx, random, "put", source, p.folder)
	switch {
	case !done:
		f.doubtful = append(f.doubtful, p.folder)
		return err
	case keep:
		f.kept = append(f.kept, p)
	default:
		f.transient = append(f.transient, p)
	}
	f.acknowledged += len(p.data.files)
	return nil
}

func (f *soakFiles) get(ctx context.Context, random *rand.Rand, p soakPut) (bool, error) {
	out, err := f.scratch("out")
	if err != nil {
		return false, err
	}
	if done, err := f.try(ctx, random, "get", p.folder, out); !done {
		return false, err
	}
	if err := p.data.checkCopy(ctx, out); err != nil {
		return false, fmt.Errorf("get %s: %w", p.folder, err)
	}
	return true, nil
}

// clearDoubt removes a folder that may or may not be there.
func (f *soakFiles) clearDoubt(ctx context.Context, random *rand.Rand) error {
	folder := f.doubtful[0]
	var cmd *exec.Cmd
	done, err := f.attempt(ctx, random, func(ctx context.Context) *exec.Cmd {
		cmd = f.command(ctx, "rm", "-r", folder)
		return cmd
	}, 1)
	if done {
		// A put whose client was killed may yet commit, so only a removal that found something is a promise.
		if f.doubtful = f.doubtful[1:]; cmd.ProcessState.Success() {
			f.removed = append(f.removed, folder)
		}
	}
	return err
}

func (f *soakFiles) keptFiles() (files int) {
	for _, p := range slices.Concat(f.kept, f.transient) {
		files += len(p.data.files)
	}
	return files
}

func (f *soakFiles) verify(ctx context.Context) error {
	out, err := f.scratch("out")
	if err := cmp.Or(err, run(f.command(ctx, "get", archivePath, out))); err != nil {
		return err
	}
	for _, p := range slices.Concat(f.kept, f.transient) {
		if err := p.data.checkCopy(ctx, path.Join(out, path.Base(p.folder))); err != nil {
			return fmt.Errorf("%s was acknowledged: %w", p.folder, err)
		}
	}
	rows, err := ask[[]struct {
		Path string `json:"path"`
	}](f.command(ctx, "ls", archivePath))
	for _, row := range rows {
		if slices.Contains(f.removed, row.Path) {
			return fmt.Errorf("%s was removed, and is back", row.Path)
		}
	}
	return err
}

// soakStream publishes numbered batches, and has subscribers come and go.
type soakStream struct {
	*soak
	batches      int
	acknowledged []int
}

func soakRecord(batch, n int) string { return fmt.Sprintf("batch %d record %d", batch, n) }

func (s *soakStream) publishNext(ctx context.Context) *exec.Cmd {
	s.batches++
	var lines bytes.Buffer
	for n := range batchRecords {
		fmt.Fprintln(&lines, soakRecord(s.batches, n))
	}
	cmd := s.plain(ctx, "stream", "publish", soakStreamName)
	cmd.Stdin = &lines
	return cmd
}

func (s *soakStream) step(ctx context.Context, random *rand.Rand) error {
	if len(s.acknowledged) > 0 && random.IntN(5) == 0 {
		_, err := s.attempt(ctx, random, func(ctx context.Context) *exec.Cmd {
			return s.plain(ctx, "stream", "subscribe", soakStreamName, "--from", "start", "--count", fmt.Sprint(batchRecords))
		})
		return err
	}
	if len(s.acknowledged) > 0 && random.IntN(5) == 0 {
		// This one is killed while it waits for more.
		follower := s.plain(ctx, "stream", "subscribe", soakStreamName)
		if err := follower.Start(); err != nil {
			return err
		}
		s.commands.Add(1)
		s.killedCommands.Add(1)
		defer func() { _, _ = follower.Process.Kill(), follower.Wait() }()
	}
	done, err := s.attempt(ctx, random, s.publishNext)
	if done {
		s.acknowledged = append(s.acknowledged, s.batches)
	}
	return err
}

// verify reads the stream from its start to a last batch.
func (s *soakStream) verify(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, 2*time.Minute)
	defer stop()
	if err := run(s.publishNext(ctx)); err != nil {
		return err
	}
	s.acknowledged = append(s.acknowledged, s.batches)
	cmd := s.plain(ctx, "stream", "subscribe", soakStreamName, "--from", "start")
	var said strings.Builder
	cmd.Stderr = &said
	out, err := cmd.StdoutPipe()
	if err := cmp.Or(err, cmd.Start()); err != nil {
		return err
	}
	var records []string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if records = append(records, lines.Text()); lines.Text() == soakRecord(s.batches, batchRecords-1) {
			break
		}
	}
	stop()
	_ = cmd.Wait() // it was killed, or the records show what went wrong
	if err := checkBatches(records, s.acknowledged); err != nil {
		return errors.Join(err, errors.New(said.String()))
	}
	return nil
}

// checkBatches wants every acknowledged batch whole, once and in order. A batch
// whose publisher was killed may be cut short, or land late.
func checkBatches(records []string, acknowledged []int) error {
	seen, last := map[int]int{}, 0
	for i, record := range records {
		var batch, n int
		if _, err := fmt.Sscanf(record, "batch %d record %d", &batch, &n); err != nil || record != soakRecord(batch, seen[batch]) {
			return fmt.Errorf("record %d of the stream is %q, after %d of that batch", i, record, seen[batch])
		}
		seen[batch]++
		if _, promised := slices.BinarySearch(acknowledged, batch); promised && batch < last {
			return fmt.Errorf("batch %d of the stream comes after batch %d", batch, last)
		}
		last = max(last, batch)
	}
	for _, batch := range acknowledged {
		if seen[batch] != batchRecords {
			return fmt.Errorf("batch %d was acknowledged, and the stream has %d of its %d records", batch, seen[batch], batchRecords)
		}
	}
	return nil
}
