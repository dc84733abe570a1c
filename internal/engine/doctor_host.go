package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/executor"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/crypt"
	"github.com/gems-archive/gems/policies"
)

// place is where a local folder is, or would be made.
type place struct {
	// folder is the nearest one that exists, and denied why this user may not write there.
	folder   string
	denied   error
	device   uint64
	inMemory bool
}

func localPlace(folder string) place {
	var info unix.Stat_t
	if err := unix.Stat(folder, &info); errors.Is(err, fs.ErrNotExist) && folder != filepath.Dir(folder) {
		return localPlace(filepath.Dir(folder))
	}
	var medium unix.Statfs_t
	_ = unix.Statfs(folder, &medium) // denied says why not
	return place{
		folder: folder, denied: unix.Access(folder, unix.W_OK|unix.X_OK),
		device: uint64(info.Dev), inMemory: store.InMemory(int64(medium.Type)), //nolint:unconvert // narrower on some systems
	}
}

func (c *checkup) checkStateFolder(exams []*exam) {
	state := localPlace(c.cfg.StateDir)
	if state.denied != nil && !c.blind {
		c.fault(client.TopicRights, fmt.Errorf("the catalog cannot be written in %s: %v; set state_dir to a folder that you may write to", state.folder, state.denied))
	}
	if state.inMemory {
		c.warn(client.TopicDurability, "the state folder %s is in memory, so a restart erases the catalog; set state_dir to a folder on a disk", c.cfg.StateDir)
	}
	var beside []string
	for _, x := range exams {
		if x.device != 0 && x.device == state.device {
			beside = append(beside, x.Name)
		}
	}
	if len(beside) > 0 {
		c.warn(client.TopicIndependence, "the state folder is on one file system with %s, so one failure or one full disk hits both; check that the store is mounted, or set state_dir to another disk", strings.Join(beside, ", "))
	}
}

func (c *checkup) checkIndependence(exams []*exam) {
	var local fleet.View
	onHost := map[string][]string{}
	for _, x := range exams {
		if host := hostOf(x.config); host != "" {
			onHost[host] = append(onHost[host], x.Name)
		} else if x.device != 0 && len(local.Members) < policies.MaxStores {
			id, m := policies.StoreID(len(local.Members)), fleet.Member{Device: x.device}
			m.ID, local.Stores[id].Name = id, x.Name
			local.Members = append(local.Members, m)
		}
	}
	for _, note := range sharedDisks(&local) {
		c.warn(client.TopicIndependence, "%s", note)
	}
	for _, host := range slices.Sorted(maps.Keys(onHost)) {
		if names := onHost[host]; len(names) > 1 {
			c.warn(client.TopicIndependence, "%s are on one host, %s, so one failure can take all their copies; move one, or give them one site and the rules more sites", strings.Join(names, ", "), host)
		}
	}
}

// hostOf is empty for a directory, and for AWS.
func hostOf(s config.Store) string {
	var address url.URL
	switch s.Kind {
	case config.KindS3:
		_, address.Host, _ = strings.Cut(strings.TrimSuffix(s.Endpoint, "/"), "://")
	case config.KindSFTP, config.KindChirp:
		remote, _ := s.Remote() // opening the store has reported it
		address.Host = remote.Address
	}
	if net.ParseIP(address.Hostname()).IsLoopback() {
		return "localhost"
	}
	return strings.ToLower(address.Hostname())
}

func (c *checkup) checkKeys() {
	files := c.cfg.KeyFiles()
	for _, file := range files {
		// A store that was written with a missing key is a fault of its own.
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
			c.warn(client.TopicKeys, "the key %s does not exist; put your copy there, or for new stores let `gemsctl init` make it", file)
		} else if err := crypt.CheckKey(file); err != nil {
			c.fault(client.TopicKeys, fmt.Errorf("encryption: %w", err))
		}
	}
	for _, s := range c.cfg.Stores {
		if s.IdentityFile != "" && !slices.Contains(files, s.IdentityFile) {
			files = append(files, s.IdentityFile)
		}
	}
	for _, file := range files {
		switch info, err := os.Stat(file); {
		case err != nil:
		case info.Mode()&0o007 != 0:
			c.fault(client.TopicKeys, fmt.Errorf("the key %s is open to every user; run `chmod 600` on it, and replace it if strangers use this host", file))
		case info.Mode()&0o070 != 0:
			c.warn(client.TopicKeys, "the key %s is open to its group; run `chmod 600` on it, unless the service reads it that way", file)
		}
	}
}

func (c *checkup) checkRecipes(ctx context.Context) {
	if !slices.ContainsFunc(c.cfg.Rules, func(r policies.Rule) bool { return r.Evict }) {
		return
	}
	ctx, cancel := within(ctx, answerLimit)
	defer cancel()
	if c.cfg.Recipes.Executor == config.ExecutorSlurm {
		if _, err := exec.LookPath("sbatch"); err != nil {
			c.fault(client.TopicRecipes, errors.New("recipes are to run through Slurm, and there is no sbatch; put it on PATH, or set recipes.executor to local"))
		}
	} else if err := executor.CanConfine(ctx); err != nil {
		c.fault(client.TopicRecipes, fmt.Errorf("a rule evicts, but no recipe can run here: %w", err))
	}
}
