package source

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

const (
	localSettle = 2 * time.Second
	// Another host may keep what it writes to itself for half a minute.
	networkSettle = time.Minute
	// restsPerScan keeps a huge folder from taking more than a fifth of a processor.
	restsPerScan = 4
)

var temporaryEndings = []string{"~", ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp"}

// DefaultSettle is how long a file at a path must rest to count as finished.
func DefaultSettle(path string) time.Duration {
	if isLocal(path) {
		return localSettle
	}
	return networkSettle
}

// Folder is a tree in which each finished file is an event. It is listed rather than
// watched through the kernel, which hears nothing of other hosts.
type Folder struct {
	Path string
	// Once ends after the files that are there now.
	Once         bool
	Settle, Poll time.Duration
	// Excluded gets paths relative to the folder.
	Excluded func(client.Path, client.Kind) bool
	// Private are the absolute paths of the archive's own state, stores and keys.
	Private []string
}

// Identity implements Source.
func (f Folder) Identity() (kind, digest string) { return "folder", Digest(f.root()) }

func (f Folder) root() string {
	path, _ := filepath.Abs(f.Path)
	return config.ThroughLinks(path)
}

// watch is one run over a folder.
type watch struct {
	Folder
	out    *Output
	local  bool
	ledger *ledger
	// resting has the time at which each file that is not published was first seen as it is now.
	resting map[mark]time.Time
	// told keeps a trouble from being reported at every scan.
	told map[mark]bool
}

// arrival is a file that is not published.
type arrival struct {
	name     client.Path
	state    mark
	modified int64
}

// Check refuses a path that is no folder, or that publishing would itself fill.
func (f Folder) Check() error {
	if info, err := os.Stat(f.Path); err != nil || !info.IsDir() {
		return client.Errorf(client.CodeUsage, "cannot watch %q: %v; name a folder", f.Path, cmp.Or(errors.Unwrap(err), error(unix.ENOTDIR)))
	}
	for _, private := range f.Private {
		if _, inside := client.Path(f.root()).Below(client.Path(private)); inside {
			return client.Errorf(client.CodeUsage, "cannot watch %q: it belongs to the archive itself; name another folder", f.Path)
		}
	}
	return nil
}

// Run implements Source.
func (f Folder) Run(ctx context.Context, out *Output) (err error) {
	f.Path = f.root()
	w := &watch{Folder: f, out: out, local: isLocal(f.Path), told: map[mark]bool{}}
	if w.ledger, err = loadLedger(ctx, out); err != nil {
		return err
	}
	var trouble Outage
	for round := 0; ; round++ {
		began := time.Now()
		var arrivals []arrival
		if err = w.scan(ctx, "", &arrivals); ctx.Err() != nil || err != nil && f.Once {
			return cmp.Or(context.Cause(ctx), err)
		}
		trouble.Report(out, "the folder", err)
		rest := max(f.Poll, restsPerScan*time.Since(began))
		unfinished, err := w.publishFinished(ctx, arrivals, began)
		if err != nil || f.Once && unfinished == 0 {
			return err
		}
		if f.Once && round > 0 {
			out.Notice("Files that are still being written are left for the next run: %d.", unfinished)
			return nil
		}
		if f.Once || unfinished > 0 && rest > f.Settle && f.Settle > 0 {
			rest = f.Settle
		}
		if err := pause(ctx, rest); err != nil {
			return err
		}
	}
}

// publishFinished publishes, oldest first, the files that had rested long enough when the scan began.
func (w *watch) publishFinished(ctx context.Context, arrivals []arrival, scanned time.Time) (unfinished int, err error) {
	slices.SortFunc(arrivals, func(a, b arrival) int {
		return cmp.Or(cmp.Compare(a.modified, b.modified), cmp.Compare(a.name, b.name))
	})
	if partial := w.ledger.Partial; partial != nil {
		if i := slices.IndexFunc(arrivals, func(a arrival) bool { return markOf(a.name, nil) == partial.Name }); i > 0 {
			first := arrivals[i]
			copy(arrivals[1:], arrivals[:i])
			arrivals[0] = first
		}
	}
	before, now := w.resting, time.Now()
	w.resting = map[mark]time.Time{}
	for _, a := range arrivals {
		since, known := before[a.state]
		if !known {
			since = now
		}
		err := errUnfinished
		if w.Settle == 0 || scanned.Sub(since) >= w.Settle {
			if err = context.Cause(ctx); err == nil {
				err = w.publish(ctx, a)
			}
		}
		if errors.Is(err, errUnfinished) {
			w.resting[a.state] = since
		} else if err != nil {
			return 0, err
		}
	}
	return len(w.resting), nil
}

// scan adds what is new in a folder of the tree, and below it.
func (w *watch) scan(ctx context.Context, folder client.Path, arrivals *[]arrival) error {
	dir, err := os.OpenFile(w.path(folder), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	names, err := dir.Readdirnames(0)
	for _, base := range names {
		name := folder.Join(client.Path(base))
		if ctx.Err() != nil {
			break
		}
		if isTemporary(base) {
			continue
		}
		var stat unix.Stat_t
		err := unix.Fstatat(int(dir.Fd()), base, &stat, unix.AT_SYMLINK_NOFOLLOW)
		kind, state := client.KindFile, stateOf(name, &stat)
		if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			kind = client.KindFolder
		}
		switch {
		case w.ledger.has(state) || w.Excluded(name, kind) || err != nil:
		case slices.Contains(w.Private, w.path(name)):
			w.noteOnce(name, "it is a store, a key, a token or the state folder of this archive")
		case kind == client.KindFolder:
			err = w.scan(ctx, name, arrivals)
		case stat.Mode&unix.S_IFMT != unix.S_IFREG:
			w.noteOnce(name, "it is a link, a pipe or a device")
		default:
			*arrivals = append(*arrivals, arrival{name, state, stat.Mtim.Nano()})
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !w.Excluded(name, kind) {
			w.refuseOnce(name, err)
		}
	}
	return err
}

func (w *watch) path(name client.Path) string { return filepath.Join(w.Path, string(name)) }

func isTemporary(base string) bool {
	base = strings.ToLower(base)
	return base[0] == '.' || strings.HasPrefix(base, "~$") ||
		slices.ContainsFunc(temporaryEndings, func(ending string) bool { return strings.HasSuffix(base, ending) })
}

// stateOf changes with every write, even one that puts the size and time back.
func stateOf(name client.Path, stat *unix.Stat_t) mark {
	state := make([]byte, 0, 32)
	for _, n := range []int64{int64(stat.Ino), stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()} {
		state = binary.LittleEndian.AppendUint64(state, uint64(n))
	}
	return markOf(name, state)
}

func (w *watch) isNews(name client.Path, trouble string) bool {
	m := markOf(name, []byte(trouble))
	defer func() { w.told[m] = true }()
	return !w.told[m]
}

func (w *watch) noteOnce(name client.Path, why string) {
	if w.isNews(name, why) {
		w.out.Notice("left out: %q: %s", name, why)
	}
}

func (w *watch) refuseOnce(name client.Path, err error) {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	if w.isNews(name, err.Error()) {
		w.out.Refuse(Refusal{File: name, Reason: fmt.Sprintf("%v; it is published once it can be read", err)})
	}
}
