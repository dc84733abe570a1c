package engine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/policies"
)

// Figures are what a monitor watches.
type Figures struct {
	client.Status
	// RepairedBytes counts from the start of this process.
	RepairedBytes int64
	// CatalogLogBytes is the size of SQLite's write-ahead log.
	CatalogBytes, CatalogLogBytes int64
	// StateFreeBytes and StateSizeBytes describe the disk of the state folder.
	StateFreeBytes, StateSizeBytes int64
}

// Figures asks no store, since the daemon keeps doing that, and reads no row for each file.
func (e *Engine) Figures(ctx context.Context) (Figures, error) {
	status, err := e.knownStatus(ctx, policies.Set{})
	if err != nil {
		return Figures{}, err
	}
	state := e.Config(ctx).StateDir
	var disk unix.Statfs_t
	diskErr := unix.Statfs(state, &disk)
	catalog, catalogErr := sizeOf(filepath.Join(state, catalogName))
	log, logErr := sizeOf(filepath.Join(state, catalogName+"-wal"))
	return Figures{
		Status: status, RepairedBytes: e.replicator.CopiedBytes(), CatalogBytes: catalog, CatalogLogBytes: log,
		StateFreeBytes: int64(disk.Bavail) * disk.Bsize, StateSizeBytes: int64(disk.Blocks) * disk.Bsize,
	}, errors.Join(diskErr, catalogErr, logErr)
}

func sizeOf(file string) (int64, error) {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
