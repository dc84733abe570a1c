package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/config/atomicfile"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/internal/store/s3"
	"github.com/gems-archive/gems/metadb"
)

// NewKey is a key that waits beside its place until its user has a copy of it.
// No store can use it before then, so no data can come to depend on it.
type NewKey struct {
	File, Waiting string
	// Fresh says that it was made just now, so that nobody can have a copy yet.
	Fresh bool
}

// Activate puts the key in its place, unless another is there.
func (k NewKey) Activate() error {
	text, err := os.ReadFile(k.Waiting)
	if err == nil {
		err = atomicfile.Create(k.File, text, 0o600)
	}
	if err != nil {
		return fmt.Errorf("put the new key in place: %w", err)
	}
	return os.Remove(k.Waiting)
}

// NewKeys makes the missing keys that no store was ever encrypted with. A key
// that was in use is lost rather than new, and another would only hide that.
func NewKeys(ctx context.Context, cfg *config.Config) (keys []NewKey, err error) {
	for _, file := range cfg.KeyFiles() {
		if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if unused, err := keyIsUnused(ctx, cfg, file); err != nil {
			return nil, err
		} else if !unused {
			continue
		}
		k := NewKey{File: file, Waiting: file + config.UnsavedSuffix}
		if k.Fresh, err = makeKey(cfg, k.Waiting); err != nil {
			return nil, err
		}
		keys = append(keys, k)
	}
	return keys, nil
}

// makeKey reports false if the file is there already.
func makeKey(cfg *config.Config, file string) (bool, error) {
	for _, s := range cfg.Stores {
		if s.Kind == config.KindDir && config.Within(config.ThroughLinks(file), config.ThroughLinks(s.URL)) {
			return false, client.Errorf(client.CodeUsage, "%s leads into store %s, whose owner could read the key; set key_file outside every store", filepath.Dir(file), s.Name)
		}
	}
	text, err := crypt.NewKey()
	if err == nil {
		err = atomicfile.Create(file, text, 0o600)
	}
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("make a key: %w; set key_file to a place that you may write to", err)
	}
	return true, nil
}

func keyIsUnused(ctx context.Context, cfg *config.Config, file string) (bool, error) {
	nodes := &nodeBook{stateDir: cfg.StateDir}
	db, err := catalogIfAny(ctx, cfg)
	if err != nil {
		return false, err
	} else if db != nil {
		defer db.Close() //nolint:errcheck // it is only read
		nodes.db = db
	}
	known, err := knownNames(ctx, db)
	if err != nil {
		return false, err
	}
	for _, p := range cfg.Pools {
		if p.Member.KeyFile != file {
			continue
		}
		if known[p.Name] || p.Member.Unconfirmed {
			return false, nil
		}
		if len(known) == 0 {
			if err := checkUnused(ctx, nodes.openStore, p); err != nil {
				return false, err
			}
		}
	}
	for _, s := range cfg.Stores {
		if s.KeyFile == file && (known[s.Name] || s.Unconfirmed) {
			return false, nil
		}
	}
	for _, s := range cfg.Stores {
		if s.KeyFile == file {
			if blank, err := isBlank(ctx, nodes, s); !blank {
				return false, err
			}
		}
	}
	return true, nil
}

// catalogIfAny returns nil if there is none yet.
func catalogIfAny(ctx context.Context, cfg *config.Config) (*metadb.DB, error) {
	catalog := filepath.Join(cfg.StateDir, catalogName)
	if _, err := os.Stat(catalog); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if _, err := enterState(cfg, Read); err != nil {
		return nil, client.Errorf(client.CodeUsage, "a key file is missing, and only the owner of %s can make one that gemsd may read; run `gemsctl init` as that user", cfg.StateDir)
	}
	return metadb.Open(ctx, catalog, metadb.Options{Now: time.Now})
}

// knownNames holds the catalog's stores, and the pools that have had a member.
func knownNames(ctx context.Context, db *metadb.DB) (map[string]bool, error) {
	known := map[string]bool{}
	if db == nil {
		return known, nil
	}
	return known, db.View(ctx, func(r *metadb.Reader) {
		for _, s := range r.Stores() {
			known[cmp.Or(s.Pool(), s.Name)] = true
		}
		for name := range r.Seals() {
			known[metadb.PoolOf(name)] = true
		}
	})
}

// isBlank reports whether a store answers that it has no marker.
func isBlank(ctx context.Context, nodes *nodeBook, c config.Store) (bool, error) {
	opened, err := nodes.openStore(c)
	if err != nil {
		return false, err
	}
	link := fleet.Connect(0, c, opened)
	defer link.Close()
	_, err = fleet.ReadMarker(ctx, link)
	return errors.Is(err, store.ErrNotFound) || errors.Is(err, s3.ErrNoBucket), ctx.Err()
}
