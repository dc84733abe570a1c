package demo

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/gems-archive/gems/internal/config"
)

// The stores, by their fate.
const (
	destroyedStore = "disk1"
	rottenStore    = "disk2"
	intactStore    = "disk3"
)

// restoredFolder is where get puts what comes back.
const restoredFolder = "restored"

// maxFlips is how many blobs get a flipped bit.
const maxFlips = 3

// scratch is the folder that holds the demo's configuration, state and stores.
type scratch struct {
	dir    string
	config *config.Config
}

func newScratch(dir string) (*scratch, error) {
	dir, err := resolve(dir)
	if err != nil {
		return nil, err
	}
	s := &scratch{dir: dir}
	var stores []map[string]string
	for _, name := range []string{destroyedStore, rottenStore, intactStore} {
		stores = append(stores, map[string]string{"name": name, "url": s.path(name)})
	}
	text, err := yaml.Marshal(map[string]any{"state_dir": s.path("state"), "stores": stores})
	if err != nil {
		return nil, err
	}
	file := s.path("gems.yaml")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return nil, err
	}
	s.config, err = config.Load(file)
	return s, err
}

func (s *scratch) path(name string) string { return filepath.Join(s.dir, name) }

// blobs lists the data files of a store.
func (s *scratch) blobs(store string) ([]string, error) {
	found, err := fs.Glob(os.DirFS(s.path(store)), "blobs/*/*")
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s holds no blobs", store)
	}
	for i, name := range found {
		found[i] = filepath.Join(s.path(store), name)
	}
	return found, nil
}

// flipBit changes the middle of a file as a failing disk would, leaving its size,
// mode and time alone.
func flipBit(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if len(data) == 0 {
		return fmt.Errorf("%s is empty", path)
	}
	data[len(data)/2] ^= 1
	// A blob may be read-only, so it is replaced rather than opened for writing.
	if err := os.Remove(path); err != nil {
		return err
	}
	if err := os.WriteFile(path, data, info.Mode()); err != nil {
		return err
	}
	return os.Chtimes(path, info.ModTime(), info.ModTime())
}

// removeAll also removes folders that were restored without write permission.
func removeAll(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // if this fails, RemoveAll says what is left
		}
		return nil
	})
	return os.RemoveAll(dir)
}
