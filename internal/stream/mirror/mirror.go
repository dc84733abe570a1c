package mirror

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config/atomicfile"
	"github.com/gems-archive/gems/internal/disk"
	"github.com/gems-archive/gems/internal/sleep"
)

const (
	// factsFile marks a folder as a mirror's. Any other copy is deleted at the next start.
	factsFile = "mirror.json"
	// syncEvery is how often a mirror syncs what has arrived.
	syncEvery = 100 * time.Millisecond
)

// mirrorBackoff is for a mirror that has been refused, or has had no room.
var mirrorBackoff = sleep.Backoff{First: time.Second, Longest: 30 * time.Second}

// setMirror makes the copy a mirror, or no longer one. The lock is held.
func (r *replica) setMirror(mirror bool) {
	if mirror == r.isMirror() {
		return
	} else if !mirror {
		r.stopMirroring()
		r.stopMirroring, r.trouble = nil, ""
		return
	}
	ctx, stop := context.WithCancel(r.life)
	r.stopMirroring = stop
	r.holder.running.Go(func() { r.keepUp(ctx) })
	r.holder.running.Go(func() { r.fetchFiles(ctx) })
}

// reach is where the records from a position on end, going by the given end of each segment.
func (r *replica) reach(position int64, end func(*segment) int64) int64 {
	for _, s := range r.segments[r.after(position):] {
		if s.first > position {
			break
		}
		position = max(position, end(s))
	}
	return position
}

// mirrorPlace is a mirror's reader, and the rest that it takes after a failure.
type mirrorPlace struct {
	reader
	refused  time.Time
	refusals int
	// sealed is how far gemsd had sealed then. More may have made room.
	sealed int64
}

// refuse makes each rest longer, since every try sends some records over the link.
func (at *mirrorPlace) refuse(r *replica, err error) {
	at.refused, at.refusals, at.sealed = time.Now(), at.refusals+1, r.about.Sealed
	r.trouble = err.Error()
}

// wantUnsealed needs the lock.
func (r *replica) wantUnsealed(at *mirrorPlace) {
	if lacks := r.reach(r.about.Sealed, func(s *segment) int64 { return s.end }); lacks != at.position {
		at.position, at.waiting = lacks, time.Time{}
	}
	if r.life.Err() != nil || time.Since(at.refused) < mirrorBackoff.After(at.refusals) && at.sealed == r.about.Sealed {
		return
	}
	if at.position >= r.about.Records {
		if r.trouble, at.refusals = "", 0; r.about.Closed {
			return
		}
	}
	// `stream ls` shows a node that is cut off as down.
	if err := r.want(&at.reader); err != nil && !errors.Is(err, errCutOff) {
		at.refuse(r, err)
	}
}

// keepUp wants the first unsealed record that the copy lacks, and syncs those that it has.
func (r *replica) keepUp(ctx context.Context) {
	var saved facts
	var at mirrorPlace
	for {
		r.locked(func() { r.wantUnsealed(&at) })
		if err := r.sync(&saved); err != nil {
			r.locked(func() { at.refuse(r, err) })
		}
		if sleep.For(ctx, syncEvery) != nil {
			break
		}
	}
	r.locked(func() {
		if r.life.Err() == nil && !r.isMirror() {
			_ = os.Remove(filepath.Join(r.dir, factsFile)) // gemsd repeats its order after the next start
		}
	})
}

// sync makes the unsealed records durable, and the facts too if they differ from those saved.
func (r *replica) sync(saved *facts) error {
	var about facts
	ends, created := map[*segment]int64{}, false
	r.locked(func() {
		about = r.about
		for _, s := range r.segments[r.after(about.Sealed):] {
			if s.synced < s.end {
				ends[s], created = s.end, created || s.synced == s.first
			}
		}
	})
	if !about.Closed {
		about.Records = about.Sealed // which changes less often
	}
	if about != *saved {
		if err := r.save(about); err != nil {
			return unwritable(err)
		}
		*saved = about
	}
	for s := range ends {
		if err := disk.Sync(s.path); err != nil {
			// After a failed sync, a later one proves nothing.
			r.locked(func() {
				if slices.Contains(r.segments, s) && r.life.Err() == nil {
					r.remove(&s.kept)
				}
			})
			return unwritable(err)
		}
	}
	if created {
		if err := disk.Sync(r.dir); err != nil {
			return unwritable(err)
		}
	}
	r.locked(func() {
		for s, end := range ends {
			s.synced = end
		}
	})
	return nil
}

// save holds the holder's folders still, as the copy may be given up at any time.
func (r *replica) save(about facts) error {
	r.holder.folders.RLock()
	defer r.holder.folders.RUnlock()
	if r.life.Err() != nil {
		return nil
	}
	return writeJSON(filepath.Join(r.dir, factsFile), about)
}

func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		err = atomicfile.Replace(path, text, 0o600)
	}
	return cmp.Or(err, disk.Sync(filepath.Dir(filepath.Dir(path))))
}

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// fetchFiles brings the files of unsealed records, so that readers can have them while gemsd is down.
func (r *replica) fetchFiles(ctx context.Context) {
	_ = r.read(ctx, &reader{passive: true}, func(b client.Batch) error { // it fails only when the mirror ends
		for record := range b.Records() {
			for record.File != nil {
				_, err := r.load(ctx, *record.File, false)
				if _, refused := errors.AsType[*client.Error](err); err == nil || refused || sleep.For(ctx, mirrorBackoff.First) != nil {
					break
				}
			}
		}
		return nil
	})
}

// restore takes up the mirror in a folder, or deletes the folder if it is none.
func (h *Holder) restore(dir string) error {
	var about facts
	if err := readJSON(filepath.Join(dir, factsFile), &about); errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(dir)
	} else if err != nil {
		return err
	}
	r := h.newReplica(about, dir)
	entries, err := os.ReadDir(dir)
	if err == nil {
		r.segments, err = scanSegments(dir)
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		var hash client.Hash
		path := filepath.Join(dir, entry.Name())
		if i := slices.IndexFunc(r.segments, func(s *segment) bool { return s.path == path }); i >= 0 {
			h.used.Add(r.segments[i].size)
			r.about.Records = max(r.about.Records, r.segments[i].end)
			_ = os.Truncate(path, r.segments[i].size) // what is torn is never read
		} else if info, err := entry.Info(); err == nil && hash.UnmarshalText([]byte(entry.Name())) == nil {
			r.files[hash] = &kept{path: path, size: info.Size(), used: time.Now()}
			h.used.Add(info.Size())
		} else if entry.Name() != factsFile {
			_ = os.Remove(path) // it holds no record
		}
	}
	h.replicas[about.ID] = r
	r.locked(func() { r.setMirror(true) })
	return nil
}
