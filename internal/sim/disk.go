package sim

import (
	"context"
	"errors"
	"strings"

	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/fleet"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/transfer"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

var errDown = errors.New("it does not answer")

// disk is a store that keeps its marker and claims, and of blobs only the sizes.
type disk struct {
	*world
	id    policies.StoreID
	small map[string][]byte
}

// use runs one call, unless the store is down.
func (d *disk) use(call func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down.Has(d.id) {
		return errDown
	}
	return call()
}

func (d *disk) held(name string) *object {
	if o := d.byName[name]; o != nil && o.present.Has(d.id) {
		return o
	}
	return nil
}

func (d *disk) Prepare(context.Context) error { return nil }

// Space is unknown, so only the configured capacity limits the store.
func (d *disk) Space(context.Context) (store.Space, error) { return store.Space{}, nil }

func (d *disk) Put(_ context.Context, name string, body store.Body) error {
	return d.use(func() error {
		d.small[name] = append([]byte{}, body.Data...)
		return nil
	})
}

func (d *disk) Read(_ context.Context, name string, offset int64, p []byte, _ store.Tick) (n int, err error) {
	err = d.use(func() error {
		data, kept := d.small[name]
		if !kept {
			return store.ErrNotFound
		}
		n = copy(p, data[min(offset, int64(len(data))):])
		return nil
	})
	return n, err
}

func (d *disk) Stat(_ context.Context, name string) (found store.Object, err error) {
	err = d.use(func() error {
		data, kept := d.small[name]
		found = store.Object{Name: name, Size: int64(len(data))}
		if o := d.held(name); o != nil {
			found.Size = o.size
		} else if !kept {
			return store.ErrNotFound
		}
		return nil
	})
	return found, err
}

func (d *disk) List(_ context.Context, folder string, visit func(store.Object) error) error {
	return d.use(func() (err error) {
		offer := func(name string, size int64) {
			if err == nil && strings.HasPrefix(name, folder) {
				err = visit(store.Object{Name: name, Size: size})
			}
		}
		for name, data := range d.small {
			offer(name, int64(len(data)))
		}
		for _, o := range d.objects {
			if o.present.Has(d.id) {
				offer(o.name, o.size)
			}
		}
		return err
	})
}

func (d *disk) Delete(_ context.Context, name string) error {
	return d.use(func() error {
		if o := d.held(name); o != nil {
			d.set(o, d.id, false)
		}
		delete(d.small, name)
		return nil
	})
}

// mover is an archive.Mover that moves no bytes and takes no time.
type mover struct {
	archive *archive.Archive
	disks   []*disk
}

func (m mover) Verify(_ context.Context, link *transfer.Link, b metadb.Blob) error {
	d := m.disks[link.ID]
	return d.use(func() error {
		if o := d.held(b.Object()); o == nil {
			return store.ErrNotFound
		} else if o.rotten.Has(d.id) {
			return transfer.ErrCorrupt
		}
		return nil
	})
}

func (m mover) Copy(ctx context.Context, v *fleet.View, job archive.CopyJob) (archive.Delivery, error) {
	b := job.Blob
	for _, source := range v.Links(b.Good.Intersect(v.Reachable)) {
		if m.Verify(ctx, source, b) == nil {
			d := m.disks[job.Target]
			return archive.Delivery{Began: true}, d.use(func() error {
				d.set(d.byName[b.Object()], d.id, true)
				return nil
			})
		}
		// As with real bytes, a bad read is held against the copy that it came from.
		if _, err := m.archive.Check(ctx, source, []metadb.Blob{b}, archive.Reread); err != nil {
			return archive.Delivery{}, err
		}
	}
	return archive.Delivery{}, transfer.ErrNoSource
}
