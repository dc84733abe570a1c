package engine

import (
	"bytes"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/lazy"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/policies"
)

// savedAfter is how long an edited file has to stay the same before the daemon takes it unasked.
const savedAfter = time.Second

// storesKey also finds the key misspelt, or in a file that is not YAML.
var storesKey = lazy.Regexp(`(?i)\bstor\w*['"]?\s*:`)

// watchedFile is the configuration file as the daemon last read it.
type watchedFile struct {
	mu            sync.Mutex
	text, inForce []byte
	// refused is why text is not in force.
	refused error
	// restricts says that it may keep files off stores in a way that the one in force does not.
	restricts bool
}

func (f *watchedFile) refusal() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.refused == nil {
		return nil
	}
	return client.Errorf(client.CodeUsage, "gemsd keeps its old configuration, because the new one is bad: %v", f.refused)
}

// Reload reads the configuration file again. A bad file keeps the old configuration.
func (e *Engine) Reload(ctx context.Context) error {
	e.file.mu.Lock()
	defer e.file.mu.Unlock()
	old := e.archive.Fleet.Config()
	e.file.text, _ = os.ReadFile(old.File) // Load reports why not
	cfg, err := config.Load(old.File)
	if err == nil && cfg.StateDir != old.StateDir {
		err = client.Errorf(client.CodeUsage, "state_dir has changed from %s to %s, which takes a restart", old.StateDir, cfg.StateDir)
	}
	if err == nil {
		err = e.configure(context.WithoutCancel(ctx), cfg, true)
	}
	if e.file.refused = err; err == nil {
		e.file.inForce = e.file.text
		e.archive.Fleet.RetryLogins()
	}
	if cfg != nil {
		e.file.restricts = err != nil && restrictsAnew(cfg.Rules, old.Rules)
	} else {
		e.file.restricts = len(storesKey().FindAll(e.file.text, -1)) > len(storesKey().FindAll(e.file.inForce, -1))
	}
	e.wake()
	return err
}

func restrictsAnew(rules, old policies.Rules) bool {
	return slices.ContainsFunc(rules, func(r policies.Rule) bool { return len(r.Stores) > 0 }) &&
		!slices.EqualFunc(rules, old, func(a, b policies.Rule) bool {
			return slices.Equal(a.Match, b.Match) && slices.Equal(a.Stores, b.Stores)
		})
}

// mayAdd comes before new data, names or metadata go to the stores. It refuses
// what the old rules might send where the file forbids.
func (e *Engine) mayAdd(ctx context.Context) error {
	if err := e.followSavedFile(ctx); err != nil {
		return err
	}
	if err := e.checkConfig(ctx); err != nil {
		return err
	}
	e.file.mu.Lock()
	restricts := e.file.restricts
	e.file.mu.Unlock()
	if restricts {
		return e.file.refusal()
	}
	return nil
}

// beginAdding is begin for a command that adds to the stores.
func (e *Engine) beginAdding(ctx context.Context) error {
	if err := e.mayAdd(ctx); err != nil {
		return err
	}
	return e.begin(ctx, fleet.Brisk)
}

// isBackground reports whether no user is behind a call.
func isBackground(ctx context.Context) bool {
	return client.Caller(ctx) == client.Caller(context.Background())
}

// followFile reloads an edited file before a user's command, as a run without
// the daemon would: a put must not ignore a rule that was just written. The
// daemon's own work might catch the file half saved, and uses followSavedFile.
func (e *Engine) followFile(ctx context.Context) error {
	if e.mode != Daemon || isBackground(ctx) {
		return nil
	}
	_, edited := e.readFile()
	if !edited && e.file.refusal() == nil {
		return nil
	}
	e.reloadUnasked(ctx, edited)
	return e.file.refusal()
}

// followSavedFile has the daemon's own work wait for an edited file to come to rest, and reloads it.
func (e *Engine) followSavedFile(ctx context.Context) error {
	if e.mode != Daemon || !isBackground(ctx) {
		return nil
	}
	for text, edited := e.readFile(); edited; {
		if err := sleep.For(ctx, savedAfter); err != nil {
			return err
		}
		earlier := text
		if text, edited = e.readFile(); edited && bytes.Equal(text, earlier) {
			e.reloadUnasked(ctx, true)
			break
		}
	}
	return nil
}

func (e *Engine) readFile() (text []byte, edited bool) {
	text, _ = os.ReadFile(e.archive.Fleet.Config().File) // Reload reports why not
	e.file.mu.Lock()
	defer e.file.mu.Unlock()
	return text, !bytes.Equal(text, e.file.text)
}

func (e *Engine) reloadUnasked(ctx context.Context, edited bool) {
	if err := e.Reload(ctx); err == nil {
		e.archive.Log.Info().Msg("the configuration file has changed, and is reloaded")
	} else if edited {
		e.archive.Log.Error().Err(err).Msg("the configuration file has changed and is bad; keeping the old configuration")
	}
}
