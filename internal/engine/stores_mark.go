package engine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
)

// mark marks a store under the seal that was checked, and returns its new id.
func mark(ctx context.Context, v *fleet.View, link *transfer.Link, c config.Store, archive, seal string) (string, error) {
	id := newID()
	if err := fleet.Mark(ctx, link, archive, id); err != nil {
		return "", err
	}
	err := nested(v, c, id)
	if now, _ := fleet.SealOf(c, archive); now != seal {
		err = errors.New("its key file changed while it was being marked; check the key, and try again")
	}
	if err != nil {
		return "", errors.Join(err, link.Delete(ctx, store.MarkerName))
	}
	return id, nil
}

// nested refuses a store with this id that lies inside another or around it, where
// one is a directory and the other is this very host over SFTP.
func nested(v *fleet.View, c config.Store, id string) error {
	for _, other := range v.Config.Stores {
		folder, remote, remoteID := other, c, id
		if c.Kind == config.KindDir {
			m, _ := v.Named(other.Name)
			folder, remote, remoteID = c, other, m.Marker
		}
		if folder.Kind != config.KindDir || remote.Kind != config.KindSFTP || remoteID == "" {
			continue
		}
		at, _ := remote.Remote() // opening the store has reported it
		if inHome, ok := strings.CutPrefix(at.Root, "/~/"); ok {
			at.Root = filepath.Join(cmp.Or(os.Getenv("HOME"), "/"), inHome)
		}
		if !config.Within(at.Root, folder.URL) && !config.Within(folder.URL, at.Root) {
			continue
		}
		// Another host may have the same paths, but not the same marker.
		if text, _ := os.ReadFile(filepath.Join(at.Root, store.MarkerName)); strings.Contains(string(text), remoteID) {
			return client.Errorf(client.CodeUsage, "stores %q and %q lie one inside the other on this host, so one mistake takes both copies; move one", other.Name, c.Name)
		}
	}
	return nil
}
