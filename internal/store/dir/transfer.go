package dir

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

const (
	maxChunk = 4 << 20
	// Below this size the page cache costs less than waiting for the disk twice.
	directFrom = 1 << 20
)

// transfer moves bytes between memory and a file. The aligned bulk of a large
// transfer bypasses the page cache, where the file system allows it.
type transfer struct {
	file *os.File
	// move is the file's ReadAt or WriteAt.
	move  func(p []byte, offset int64) (int, error)
	chunk int
	tick  store.Tick
}

func (t transfer) run(ctx context.Context, p []byte, offset int64) (done int, err error) {
	direct := len(p) >= directFrom && blob.Aligned(p) && offset%blob.Alignment == 0 && setDirect(t.file, true) == nil
	for done < len(p) {
		end := min(done+t.chunk, len(p))
		if err := t.tick.Announce(ctx, end-done); err != nil {
			return done, stopped{err}
		}
		if direct {
			n, err := t.move(p[done:end-end%blob.Alignment], offset+int64(done))
			done += n
			// EINVAL: the file system took the flag, but wants another alignment.
			if err != nil && !errors.Is(err, unix.EINVAL) {
				return done, err
			}
			if done == end {
				continue
			}
			direct = false
			if err := setDirect(t.file, false); err != nil {
				return done, err
			}
		}
		n, err := t.move(p[done:end], offset+int64(done))
		done += n
		if err != nil {
			return done, err
		}
	}
	return done, nil
}
