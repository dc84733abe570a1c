//go:build linux

package netlab

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/gems-archive/gems/internal/blob"
)

// Blobs has the size of each.
type Blobs map[blob.Hash]int64

// Held lists the blobs in the folders of these stores, without asking gems.
func (c *Cluster) Held(stores ...string) Blobs {
	held := Blobs{}
	for _, node := range stores {
		files, _ := filepath.Glob(filepath.Join(c.Folder(node), blob.Folder, "*", "*")) // only a bad pattern fails
		for _, file := range files {
			var hash blob.Hash
			if info, err := os.Stat(file); err == nil && hash.UnmarshalText([]byte(info.Name())) == nil {
				held[hash] = info.Size()
			}
		}
	}
	return held
}

// Put stores a local file or folder under a path, and returns the blobs that this added.
func (c *Cluster) Put(ctx context.Context, local, path string, flags ...string) (Blobs, error) {
	before := c.Held(c.stores...)
	if err := c.Run(ctx, nil, append([]string{"put", local, path}, flags...)...); err != nil {
		return nil, err
	}
	added := c.Held(c.stores...)
	if maps.DeleteFunc(added, func(hash blob.Hash, _ int64) bool { return before[hash] > 0 }); len(added) == 0 {
		return nil, fmt.Errorf("putting %s added no blob", local)
	}
	return added, nil
}

// Check fails unless each blob is on one of the stores, and every copy there has the right bytes.
func (c *Cluster) Check(blobs Blobs, stores ...string) error {
	for hash := range blobs {
		found := false
		for _, node := range stores {
			data, err := os.ReadFile(filepath.Join(c.Folder(node), hash.ObjectName()))
			if err == nil && blob.Sum(data) != hash {
				return fmt.Errorf("%s has wrong bytes for %s", node, hash)
			}
			found = found || err == nil
		}
		if !found {
			return fmt.Errorf("%s is not on %v", hash, stores)
		}
	}
	return nil
}
