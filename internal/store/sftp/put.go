package sftp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/gems-archive/gems/internal/store"
)

// writeHeader is room enough for a write request, but for its handle and data.
const writeHeader = 32

// Put implements store.Store. It takes three round trips beyond the data's own:
// open; write and sync; rename and sync the folder.
func (s *Store) Put(ctx context.Context, name string, body store.Body) error {
	return s.about(ctx, name, len(body.Data), func(l lease) error {
		u := &upload{Store: s, lease: l, name: name, temp: s.path(store.TempFolder + rand.Text() + store.TempSuffix)}
		err := u.run(ctx, body)
		u.parts.release()
		u.folders.release()
		if err != nil {
			// Any lane may be the last to create it. gc clears what a lost connection leaves.
			for _, lane := range l.lanes {
				lane.remove(u.temp)
			}
			if ctx.Err() == nil {
				l.drain()
			}
		}
		return err
	})
}

// upload is one Put.
type upload struct {
	*Store
	lease
	name, temp string
	// parts are the temporary file on each lane, and folders those to sync.
	parts, folders files
	// way has the folders between the root and the object, and made the answers to making them.
	way  []string
	made []*reply
}

func (u *upload) run(ctx context.Context, body store.Body) error {
	err := u.create(ctx)
	if err == nil {
		u.makeWay()
		err = u.write(ctx, body)
	}
	if err != nil {
		return u.writeError(ctx, u.session, u.name, err)
	}
	return u.publish(ctx)
}

func (u *upload) create(ctx context.Context) error {
	marker := u.session.stat(u.path(store.MarkerName))
	u.openParts()
	if err := marker.exists(ctx); err != nil && u.name != store.MarkerName && u.name != store.ProbeName {
		if !isStatus(err) {
			return err
		}
		return fmt.Errorf("find the marker %s: %v; mount the disk, or adopt a blank or purged one with `gemsctl store init`", u.place(store.MarkerName), err)
	}
	err := u.parts.opened(ctx)
	if !errors.Is(err, statusNoSuchFile) {
		return err
	}
	u.parts.release()
	// This makes one level only, so never the root.
	noFolder := u.session.mkdir(u.path(store.TempFolder)).ok(ctx)
	u.openParts()
	if err = u.parts.opened(ctx); errors.Is(err, statusNoSuchFile) {
		return cmp.Or(noFolder, err)
	}
	return err
}

func (u *upload) openParts() {
	u.parts = nil
	for _, lane := range u.lanes {
		u.parts = append(u.parts, lane.create(u.temp))
	}
}

// makeWay asks for the object's folders. That is free, and a purge may have taken them.
func (u *upload) makeWay() {
	if u.name == store.MarkerName {
		// A folder takes a block, which a full disk could not give to its first claim.
		u.session.mkdir(u.path(store.ClaimsFolder))
	}
	u.way = descent(path.Dir(u.name))
	paths := []string{u.root}
	for _, folder := range u.way {
		u.made = append(u.made, u.session.mkdir(u.path(folder)))
		paths = append(paths, u.path(folder))
	}
	u.folders = u.session.openFolders(paths...)
}

func (u *upload) write(ctx context.Context, body store.Body) error {
	limits, err := u.limits(ctx)
	if err != nil {
		return err
	}
	t := transfer{
		window: u.window, lanes: u.parts, tick: body.Tick,
		ask: func(p piece) packet {
			data := body.Data[p.start:p.end]
			return packet(newBuffer(writeHeader + len(p.lane.handle) + len(data))).begin(packetWrite).text(p.lane.handle).uint64(uint64(p.start)).bytes(data)
		},
		accept: func(p piece) error { return p.reply.ok(ctx) },
	}
	if err := t.send(ctx, len(body.Data), min(cmp.Or(body.Chunk, limits.write), limits.write)); err != nil {
		return err
	}
	var endings []*reply
	for _, part := range u.parts {
		if part.session.extensions[extensionSync] {
			endings = append(endings, part.sync())
		}
		endings = append(endings, part.close())
	}
	err = t.finish(ctx)
	for _, r := range endings {
		err = cmp.Or(err, r.ok(ctx))
	}
	// A caller that gave up during a slow sync must not see the object appear.
	return cmp.Or(err, ctx.Err())
}

// publish renames the file, and syncs its folder and any new step on the way to it.
func (u *upload) publish(ctx context.Context) error {
	var unsynced files
	noFolder := false
	for i, folder := range u.way {
		err := u.made[i].ok(ctx)
		if err == nil {
			u.linked.Delete(folder)
		}
		// Failure is also the answer for a folder that exists.
		noFolder = errors.Is(err, statusFailure) || noFolder && errors.Is(err, statusNoSuchFile)
		if _, known := u.linked.Load(folder); !known && u.folders != nil {
			unsynced = append(unsynced, u.folders[i])
		}
	}
	if u.folders != nil {
		unsynced = slices.Insert(unsynced, 0, u.folders[len(u.way)])
	}
	renamed := u.rename(ctx)
	notSynced := unsynced.syncFolders(ctx)
	if err := renamed.ok(ctx); err != nil {
		noFolder = noFolder && errors.Is(u.session.stat(path.Dir(u.path(u.name))).exists(ctx), statusNoSuchFile)
		return u.renameError(ctx, u.session, u.name, err, noFolder)
	}
	if notSynced != nil {
		return u.writeError(ctx, u.session, u.name, notSynced)
	}
	for _, folder := range u.way {
		u.linked.Store(folder, nil)
	}
	return nil
}

func (u *upload) rename(ctx context.Context) *reply {
	target := u.path(u.name)
	if u.session.extensions[extensionRename] {
		return u.session.send(extended(extensionRename).text(u.temp).text(target))
	}
	plain := func() *reply { return u.session.send(request(packetRename).text(u.temp).text(target)) }
	// The protocol's own rename does not replace.
	first := plain()
	if !errors.Is(first.ok(ctx), statusFailure) || u.session.remove(target).ok(ctx) != nil {
		return first
	}
	return plain()
}
