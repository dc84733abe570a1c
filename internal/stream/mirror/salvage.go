package mirror

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/disk"
)

// asideFile describes the folder that it is in.
const asideFile = "set-aside.json"

// SetAside is a mirror's records that were not sealed when gemsd lost them. Only a person removes them.
type SetAside struct {
	// Folder is its name, in the node's folder of such.
	Folder string              `json:"folder"`
	Name   client.Path         `json:"name"`
	Format client.StreamFormat `json:"format"`
	// From is the first position that the mirror did not know to be sealed.
	From    int64     `json:"from"`
	Records int64     `json:"records"`
	Bytes   int64     `json:"bytes"`
	Last    time.Time `json:"last"`
}

// Path is where the records are.
func (a SetAside) Path(stateDir string) string { return filepath.Join(stateDir, asideFolder, a.Folder) }

// setAside moves a copy that has only unsealed segments left out of every reader's reach.
func (r *replica) setAside() error {
	aside := SetAside{Folder: filepath.Base(r.dir), Name: r.about.Name, Format: r.about.Format, From: max(r.about.Sealed, r.segments[0].first)}
	for _, s := range r.segments {
		aside.Records, aside.Bytes, aside.Last = aside.Records+s.end-max(s.first, aside.From), aside.Bytes+s.size, s.last
		_ = disk.Sync(s.path) // what can be read is still worth keeping
	}
	target := aside.Path(r.holder.StateDir)
	if err := errors.Join(writeJSON(filepath.Join(r.dir, asideFile), aside), os.MkdirAll(filepath.Dir(target), 0o700), disk.Sync(r.holder.StateDir)); err != nil {
		return err
	}
	if err := os.Rename(r.dir, target); err != nil {
		return err
	}
	return disk.Sync(filepath.Dir(target))
}

// ListSetAside lists what a node has set aside. The node may be running.
func ListSetAside(stateDir string) (list []SetAside, err error) {
	root := filepath.Join(stateDir, asideFolder)
	entries, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		var aside SetAside
		if unread := readJSON(filepath.Join(root, entry.Name(), asideFile), &aside); unread != nil {
			err = errors.Join(err, unread)
			continue
		}
		aside.Folder = entry.Name()
		list = append(list, aside)
	}
	return list, err
}

// Read yields the records from a position on, in order. After all that can be read, it says if any could not.
func (a SetAside) Read(stateDir string, from int64, yield func(client.Record) error) error {
	segments, err := scanSegments(a.Path(stateDir))
	if err != nil {
		return err
	}
	found := int64(0)
	for _, s := range segments {
		if s.end <= a.From {
			continue
		}
		batches, err := readSpan(s.path, 0, s.size, max(s.first, a.From))
		if err != nil {
			return err
		}
		for _, b := range batches {
			for r := range b.Records() {
				if found++; r.Position < from {
					continue
				} else if err := yield(r); err != nil {
					return err
				}
			}
		}
	}
	if found < a.Records {
		return client.Errorf(client.CodeFailed, "%d of the %d records have been damaged on this disk; try another mirror", a.Records-found, a.Records)
	}
	return nil
}
