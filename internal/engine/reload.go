package engine

import (
	"bytes"
	"context"
	"os"
	"slices"
	"sync"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/policies"
)

// watchedFile is the configuration file as the daemon last read it.
type watchedFile struct {
	mu   sync.Mutex
	text []byte
	// refused is why that text is not in force.
	refused error
	// restricts says that it would keep files off stores in a way that the old one does not.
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
		e.archive.Fleet.RetryLogins()
	}
	e.file.restricts = err != nil && cfg != nil && slices.ContainsFunc(cfg.Rules, func(r policies.Rule) bool { return len(r.Stores) > 0 }) &&
		!slices.EqualFunc(cfg.Rules, old.Rules, func(a, b policies.Rule) bool {
			return slices.Equal(a.Match, b.Match) && slices.Equal(a.Stores, b.Stores)
		})
	e.wake()
	return err
}

// checkRestrictions refuses a put that the old rules might send where the file forbids.
func (f *watchedFile) checkRestrictions() error {
	f.mu.Lock()
	restricts := f.restricts
	f.mu.Unlock()
	if restricts {
		return f.refusal()
	}
	return nil
}

// isBackground reports whether no user is behind a call.
func isBackground(ctx context.Context) bool {
	return client.Caller(ctx) == client.Caller(context.Background())
}

// followFile reloads an edited file before a user's command, as a run without
// the daemon would: a put must not ignore a rule that was just written. The
// daemon's own work does not, since it might catch the file half saved.
func (e *Engine) followFile(ctx context.Context) error {
	if e.mode != Daemon || isBackground(ctx) {
		return nil
	}
	text, _ := os.ReadFile(e.archive.Fleet.Config().File)
	e.file.mu.Lock()
	edited, refused := !bytes.Equal(text, e.file.text), e.file.refused != nil
	e.file.mu.Unlock()
	if !edited && !refused {
		return nil
	}
	if err := e.Reload(ctx); err == nil {
		e.archive.Log.Info().Msg("the configuration file has changed, and is reloaded")
	} else if edited {
		e.archive.Log.Error().Err(err).Msg("the configuration file has changed and is bad; keeping the old configuration")
	}
	return e.file.refusal()
}
