package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/lazy"
)

const (
	catalogName = "catalog.db"
	lockName    = "lock"
)

// ErrLocked: another process is changing the archive.
var ErrLocked = errors.New("another gems process holds the state lock")

func noCatalog(cfg *config.Config) error {
	return client.Errorf(client.CodeUsage, "%s has no catalog; run `gemsctl init` for a new archive, or `gemsctl recover` if the stores hold one", cfg.StateDir)
}

// enterState checks the state folder and, unless the mode is Read, locks it.
func enterState(cfg *config.Config, mode Mode) (*flock.Flock, error) {
	if mode == Create {
		if err := os.MkdirAll(cfg.StateDir, 0o750); err != nil {
			return nil, fmt.Errorf("%w; set state_dir to a folder that you may write to", err)
		}
	}
	info, err := os.Stat(cfg.StateDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noCatalog(cfg)
	} else if err != nil {
		return nil, fmt.Errorf("the state folder: %w; run this as its owner, or start gemsd and join its group", err)
	}
	// Even root would leave files behind that the service could not open.
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		name := strconv.Itoa(int(owner))
		if u, err := user.LookupId(name); err == nil {
			name = u.Username
		}
		return nil, fmt.Errorf("the state folder %s belongs to user %s, and gemsd is not running; start gemsd, or run this as that user", cfg.StateDir, name)
	}
	if _, err := os.Stat(filepath.Join(cfg.StateDir, catalogName)); mode != Create && errors.Is(err, fs.ErrNotExist) {
		return nil, noCatalog(cfg)
	}
	lock := flock.New(filepath.Join(cfg.StateDir, lockName))
	if mode != Read {
		if locked, err := lock.TryLock(); err != nil {
			return nil, fmt.Errorf("locking the state folder: %w", err)
		} else if !locked {
			return nil, ErrLocked
		}
	}
	return lock, nil
}

var unsafeInName = lazy.Regexp(`[^0-9A-Za-z-]+`)

// controllerName tells this catalog from a copy of it on another host or in another folder.
func controllerName(stateDir string) func(catalog string) string {
	host, _ := os.Hostname()
	machine, _ := os.ReadFile("/etc/machine-id")
	return func(catalog string) string {
		id := blob.Sum(fmt.Appendf(nil, "%q %q %q %q", host, machine, config.ThroughLinks(stateDir), catalog))
		return fmt.Sprintf("%.40s_%.12s", unsafeInName().ReplaceAllString(host, "-"), id)
	}
}
