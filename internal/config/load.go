package config

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const defaultGrace = 30 * time.Minute

// Load reads and checks a file. Whether the stores can meet the rules is left
// to CheckRules, which needs the catalog's help.
func Load(path string) (*Config, error) {
	file, err := absolute(path)
	if err != nil {
		return nil, err
	}
	data, err := readHead(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingFile(file)
	} else if err != nil {
		return nil, place{source: file}.errorf("cannot read the configuration (%v); check the path and its permissions", errors.Unwrap(err))
	}
	doc, err := decode(file, data, true)
	if err != nil {
		return nil, err
	}
	return doc.config(file)
}

// readHead reads just enough to tell that a file is over the limit.
func readHead(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, maxFileSize+1))
}

// config checks the document as the contents of file, and fills in defaults.
func (doc *document) config(file string) (*Config, error) {
	c, paths := &checker{}, newResolver(filepath.Dir(file))
	cfg := &Config{
		File:     file,
		StateDir: read(c, doc.StateDir, paths.path, ""),
		HasRules: doc.Rules != nil,
		Audit: Audit{
			List:         c.schedule(doc.Audit.List, "@hourly"),
			Verify:       c.schedule(doc.Audit.Verify, "0 2 * * *"),
			VerifyWithin: read(c, doc.Audit.VerifyWithin, parsePositiveDuration, 30*day),
		},
		Repair: c.repair(doc.Repair),
		Notify: c.notify(doc.Notify, paths),
		GC: GC{
			Schedule: c.schedule(doc.GC.Schedule, "@daily"),
			Trash:    read(c, doc.GC.Trash, ParseDuration, 14*day),
			Versions: read(c, doc.GC.Versions, ParseDuration, 365*day),
			MaxTrim:  read(c, doc.GC.MaxTrim, parseShare, 0.4),
		},
		Prices: Prices{
			Storage: read(c, doc.Prices.Storage, parsePrice, 0),
			Compute: read(c, doc.Prices.Compute, parsePrice, 0),
		},
		Plan:         c.plan(doc),
		PathEnv:      paths.used,
		writtenRules: doc.Rules,
	}
	if !doc.StateDir.given() {
		var err error
		if cfg.StateDir, err = paths.defaultStateDir(file); err != nil {
			c.failf(doc.Place, "state_dir has no default here: %v", err)
		}
	}
	cfg.Stores = c.stores(doc, paths, cfg)
	cfg.Pools = c.pools(doc.Pools, paths, cfg)
	cfg.Rules = c.rules(doc.Rules, cfg.Plan.MaxRebuild)
	cfg.Site, cfg.Sites = c.sites(doc, cfg.Stores)
	cfg.Nodes = c.nodes(doc.Nodes, paths)
	cfg.Routing = c.routing(doc.Routing)
	cfg.Streams = c.streams(doc.Streams, paths, cfg.StateDir)
	cfg.Listen = c.listen(doc.Listen, paths, cfg.Stores)
	cfg.Recipes = c.recipes(doc.Recipes, paths, cfg)
	cfg.Users = c.users(doc.Users)
	if address := cfg.Listen.Address; address != "" && address == cfg.Nodes.Listen && !strings.HasSuffix(address, ":0") {
		c.failf(doc.Nodes.Listen.place, "listen has this address already; give the nodes another port")
	}
	if c.err != nil {
		return nil, c.err
	}
	return cfg, nil
}

func (c *checker) schedule(v value, fallback string) Schedule {
	return read(c, cmp.Or(v, value{text: fallback}), ParseSchedule, Schedule{})
}
