//go:build linux

package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"
)

const (
	// archivePath is where the dataset goes in the archive.
	archivePath = "data"
	blobFolder  = "blobs/"
	ruleName    = "all"
	// exitDegraded is gemsctl's "readable, but below its rule".
	exitDegraded = 3
)

// gems drives the real programs through their documented interface only.
type gems struct {
	*workspace
	bin        string
	withDaemon bool
	daemon     *daemon
	// launcher, if set, comes before gemsctl on its command line.
	launcher []string
	// copies and repairSettings, if set, replace the usual configuration.
	copies         int
	repairSettings object
	// settings are further keys of the configuration, or replace its own.
	settings object
}

// object is a part of a configuration file.
type object = map[string]any

// reply has the JSON fields of gemsctl that the checks need.
type reply struct {
	Files        int   `json:"files"`
	Bytes        int64 `json:"bytes"`
	WrittenBytes int64 `json:"written_bytes"`
	CopiedBytes  int64 `json:"copied_bytes"`
	Missing      int   `json:"missing"`
	Corrupt      int   `json:"corrupt"`
}

func (g *gems) configFile() string { return filepath.Join(g.home, "gems.yaml") }
func (g *gems) stateDir() string   { return filepath.Join(g.home, "state") }
func (g *gems) dataFolder() string { return blobFolder }
func storeName(i int) string       { return fmt.Sprint("s", i) }

func (g *gems) writeConfig() error {
	var stores []object
	for i, store := range g.stores {
		entry := object{"name": storeName(i), "url": store}
		if b, ok := store.(bucket); ok {
			maps.Copy(entry, object{
				"url": "s3://" + b.name, "endpoint": b.url, "region": region,
				"access_key": b.minio.AccessKey, "secret_key": b.minio.SecretKey,
			})
		}
		if s, ok := store.(served); ok {
			maps.Copy(entry, s.settings())
		}
		stores = append(stores, entry)
	}
	// Scheduled work must not start during another tool's turn.
	const seldom = "@yearly"
	config := object{
		"state_dir": g.stateDir(),
		"stores":    stores,
		"rules":     []object{{"name": ruleName, "copies": cmp.Or(g.copies, copies)}},
		"repair":    g.repairSettings,
		"audit":     object{"list": seldom, "verify": seldom},
		"gc":        object{"schedule": seldom, "trash": "0s"},
	}
	maps.Copy(config, g.settings)
	text, err := yaml.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(g.configFile(), text, 0o600)
}

func (g *gems) start(ctx context.Context) error {
	if err := g.writeConfig(); err != nil {
		return err
	}
	if err := run(g.command(ctx, "init")); err != nil || !g.withDaemon {
		return err
	}
	return g.startDaemon(ctx)
}

func (g *gems) startDaemon(ctx context.Context) (err error) {
	gemsd := command(ctx, g.home, nil, filepath.Join(g.bin, "gemsd"), "--config", g.configFile())
	g.daemon, err = startDaemon(ctx, gemsd, filepath.Join(g.stateDir(), "gemsd.sock"))
	return err
}

func (g *gems) stop() error {
	if g.daemon == nil {
		return nil
	}
	defer func() { g.daemon = nil }()
	return g.daemon.stop()
}

func (g *gems) command(ctx context.Context, args ...string) *exec.Cmd {
	return g.plain(ctx, append(slices.Clip(args), "--json")...)
}

// plain is a command that answers as it would to a person.
func (g *gems) plain(ctx context.Context, args ...string) *exec.Cmd {
	line := slices.Concat(g.launcher, []string{filepath.Join(g.bin, "gemsctl")}, args)
	return command(ctx, g.home, []string{"GEMS_CONFIG=" + g.configFile()}, line[0], line[1:]...)
}

// ask runs gemsctl, which must exit with one of the codes, by default 0.
func ask[Reply any](cmd *exec.Cmd, codes ...int) (r Reply, err error) {
	out, err := output(cmd, codes...)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(out, &r); err != nil {
		return r, fmt.Errorf("%v: %w", cmd.Args, err)
	}
	return r, nil
}

func (g *gems) actions() map[task]action {
	actions := map[task]action{
		taskPut:      {run: g.put},
		taskPutAgain: {run: g.putAgain},
		taskGet:      {run: g.get},
		taskGetOne:   {run: g.getOne},
	}
	if !g.withDaemon {
		actions[taskAudit] = action{run: g.audit}
		actions[taskVerify] = action{run: g.verify}
		actions[taskRepair] = action{run: g.repair, check: g.verifyVictim}
		actions[taskGC] = action{run: g.gc}
	}
	return actions
}

// expectAllFiles checks that a command reported the whole dataset.
func (g *gems) expectAllFiles(cmd *exec.Cmd) error {
	r, err := ask[reply](cmd)
	if err != nil {
		return err
	}
	return errors.Join(expect("files", r.Files, len(g.data.files)), expect("bytes", r.Bytes, g.data.bytes()))
}

func (g *gems) put(ctx context.Context) error {
	return g.expectAllFiles(g.command(ctx, "put", g.data.root, archivePath))
}

func (g *gems) putAgain(ctx context.Context) error {
	r, err := ask[reply](g.command(ctx, "put", g.data.root, archivePath))
	return errors.Join(err, expect("written_bytes", r.WrittenBytes, 0))
}

func (g *gems) get(ctx context.Context) error {
	return run(g.command(ctx, "get", archivePath, g.restored()))
}

func (g *gems) getOne(ctx context.Context) error {
	return run(g.command(ctx, "get", path.Join(archivePath, g.data.sample().path), g.fetched()))
}

func (g *gems) list(ctx context.Context) error {
	rows, err := ask[[]struct{}](g.command(ctx, "ls", "-r", archivePath))
	if err != nil {
		return err
	}
	return expect("the number of files listed", len(rows), len(g.data.files))
}

func (g *gems) expectCleanAudit(ctx context.Context, flags ...string) error {
	r, err := ask[reply](g.command(ctx, append([]string{"audit"}, flags...)...))
	return errors.Join(err, expect("missing", r.Missing, 0), expect("corrupt", r.Corrupt, 0))
}

func (g *gems) audit(ctx context.Context) error  { return g.expectCleanAudit(ctx) }
func (g *gems) verify(ctx context.Context) error { return g.expectCleanAudit(ctx, "--verify") }

func (g *gems) verifyVictim(ctx context.Context) error {
	return g.expectCleanAudit(ctx, "--verify", "--store", storeName(victim))
}

// repair has to find the damage by itself, on any of the stores.
func (g *gems) repair(ctx context.Context) error {
	return run(g.command(ctx, "repair", "--audit", "--now"))
}

func (g *gems) gc(ctx context.Context) error {
	doomed, _ := g.data.halve()
	for _, folder := range doomed {
		if err := run(g.command(ctx, "rm", "-r", path.Join(archivePath, folder))); err != nil {
			return err
		}
	}
	return run(g.command(ctx, "gc", "--yes"))
}

// recoverCatalog expects the state folder to be gone.
func (g *gems) recoverCatalog(ctx context.Context) error { return run(g.command(ctx, "recover")) }

func (g *gems) expectWholeCatalog(ctx context.Context) error {
	return g.expectAllFiles(g.command(ctx, "status"))
}

// healFlippedBit damages one copy of the largest blob, and returns the bytes
// that its repair moved.
func (g *gems) healFlippedBit(ctx context.Context) (int64, error) {
	store := g.stores[victim]
	sizes, err := store.list(ctx, blobFolder)
	if err != nil || len(sizes) == 0 {
		return 0, cmp.Or(err, errors.New("the store holds no blobs"))
	}
	name := slices.MaxFunc(slices.Collect(maps.Keys(sizes)), func(a, b string) int { return cmp.Compare(sizes[a], sizes[b]) })
	content := make([]byte, sizes[name])
	if err := store.read(ctx, name, content); err != nil {
		return 0, err
	}
	content[len(content)/2] ^= 1
	if err := store.write(ctx, name, content); err != nil {
		return 0, err
	}
	found, err := ask[reply](g.command(ctx, "audit", "--verify", "--store", storeName(victim)), exitDegraded)
	if err := cmp.Or(err, expect("corrupt", found.Corrupt, 1)); err != nil {
		return 0, err
	}
	repaired, err := ask[reply](g.command(ctx, "repair", "--now"))
	if err := cmp.Or(err, store.read(ctx, name, content)); err != nil {
		return 0, err
	}
	if fmt.Sprintf("%x", sha256.Sum256(content)) != path.Base(name) {
		return 0, fmt.Errorf("%s is still corrupt after its repair", name)
	}
	return repaired.CopiedBytes, nil
}
