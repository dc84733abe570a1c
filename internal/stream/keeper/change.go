package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/archive"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/metadb"
)

// Change is client.StreamService.ChangeStream.
func (k *Keeper) Change(ctx context.Context, req client.StreamRequest) (client.Stream, error) {
	if !slices.Contains([]client.StreamAction{client.StreamSet, client.StreamSeal, client.StreamClose, client.StreamRemove}, req.Action) {
		return client.Stream{}, client.Errorf(client.CodeUsage, "%.20q is not an action on a stream; use set, seal, close or remove", req.Action)
	}
	s, err := k.Find(ctx, req.Name)
	switch missing := client.CodeOf(err) == client.CodeNotFound; {
	case missing && req.Action == client.StreamSet && req.DryRun:
		d, err := define(req.Name, req.Format, k.shelf.Now()).with(req)
		return d.describe(), err
	case err == nil && req.Action == client.StreamSet && req.DryRun:
		now := s.Describe()
		d, err := s.definition().with(req)
		now.Meta, now.Sealing, now.Mirrors = d.Meta, d.Sealing, d.Mirrors
		return now, err
	case req.Action == client.StreamSet && !req.DryRun:
		s, err = k.ensure(ctx, req)
	case err != nil || req.DryRun:
	case req.Action == client.StreamSeal:
		err = s.exclusively(ctx, s.sealAll)
	default:
		err = s.exclusively(ctx, func(ctx context.Context) error { return s.finish(ctx, req.Action == client.StreamRemove) })
	}
	if err != nil {
		return client.Stream{}, err
	}
	if req.Action == client.StreamRemove && !req.DryRun {
		k.mu.Lock()
		if at := k.slots[req.Name]; at != nil && at.stream == s {
			delete(k.slots, req.Name)
		}
		k.mu.Unlock()
	}
	return s.Describe(), nil
}

// ensure returns a stream with the settings of a request, and creates it if there is none.
func (k *Keeper) ensure(ctx context.Context, req client.StreamRequest) (*Stream, error) {
	s, err := k.Find(ctx, req.Name)
	if client.CodeOf(err) == client.CodeNotFound {
		if err = k.create(ctx, req); err == nil {
			s, err = k.Find(ctx, req.Name)
		}
	}
	if err != nil {
		return nil, err
	}
	// A publisher that changes nothing does not wait for a seal.
	old := s.definition()
	if d, err := old.with(req); err != nil || reflect.DeepEqual(d, old) {
		return s, err
	}
	return s, s.exclusively(ctx, func(ctx context.Context) error {
		d, err := s.definition().with(req)
		if err != nil {
			return err
		}
		return s.redefine(ctx, d, "its settings were changed")
	})
}

func (k *Keeper) create(ctx context.Context, req client.StreamRequest) error {
	d, err := define(req.Name, req.Format, k.shelf.Now()).with(req)
	if err != nil {
		return err
	}
	if err := k.creating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.creating.Release(1)
	k.mu.Lock()
	count, at := len(k.slots), k.slots[req.Name]
	k.mu.Unlock()
	if at != nil {
		return nil
	} else if count >= MaxStreams {
		return client.Errorf(client.CodeUsage, "there are %d streams, which is the limit; end some with `gemsctl stream rm`, which keeps their files", count)
	}
	// A crash, or a recovery that could not read the definition, may have left the catalog without it.
	f, _, err := k.shelf.load(ctx, req.Name)
	if err == nil && f.Definition.Removed || client.CodeOf(err) == client.CodeNotFound || errors.Is(err, errForeign) {
		f, err = k.found(ctx, d)
	}
	if err == nil {
		err = k.shelf.save(ctx, f.summary(), &f)
	}
	if err == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.launch(req.Name)
	}
	return err
}

// found makes a new stream's log, and then its definition.
func (k *Keeper) found(ctx context.Context, d definition) (f filed, err error) {
	if err := k.shelf.checkVacant(ctx, &d); err != nil {
		return f, err
	}
	if _, err := k.logs.Create(ctx, d.origin(), 0); err != nil {
		return f, fmt.Errorf("creating the live log: %w", err)
	}
	f = filed{Definition: d, Outside: k.outside}
	if f.DefinitionSum, err = k.shelf.redefine(ctx, &d, "it was created"); err != nil {
		_ = k.logs.Delete(k.ctx, d.origin()) // it is empty
	}
	return f, err
}

// checkVacant refuses a folder in which sealed files would meet others of their names.
func (s Shelf) checkVacant(ctx context.Context, d *definition) error {
	taken, err := metadb.Get(ctx, s.DB, func(r *metadb.Reader) client.Path {
		if f, found := r.LastLive(indexPath(d.Name, 0), pastIndexes(d.Name)); found {
			return f.Path
		}
		for next := d.Name + "/0"; ; {
			page := r.LiveFrom(next, d.Name+"/:", client.MaxBatch)
			for _, f := range page {
				below, _ := f.Path.Below(d.Name)
				if name, _, _ := strings.Cut(string(below), "/"); archive.IsSealedName(name, d.Format) {
					return f.Path
				}
				next = f.Path + "\x01"
			}
			if len(page) < client.MaxBatch {
				return ""
			}
		}
	})
	if taken != "" {
		return client.Errorf(client.CodeUsage, "%q holds the files of an earlier stream, such as %q; mv or rm that folder, or choose another name", d.Name, taken)
	}
	return err
}

func (f *filed) summary() client.Stream {
	s := f.Definition.describe()
	s.Records, s.Bytes, s.Last = f.State.Sealed.Position, f.State.Sealed.Bytes, f.State.Last
	return s
}

// exclusively runs a change to the stream's files, which ends if the stream does.
func (s *Stream) exclusively(ctx context.Context, change func(context.Context) error) error {
	ctx, stop := s.within(ctx)
	defer stop()
	if err := s.filing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer s.filing.Release(1)
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return change(ctx)
}

// redefine needs filing.
func (s *Stream) redefine(ctx context.Context, d definition, why string) error {
	sum, err := s.shelf.redefine(ctx, &d, why)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.filed.Definition, s.filed.DefinitionSum = d, sum
	s.announce()
	s.mu.Unlock()
	sleep.Wake(s.sealWake)
	return s.save(ctx)
}

// finish closes or removes the stream, once all that it has taken is sealed.
func (s *Stream) finish(ctx context.Context, remove bool) error {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closing = false
		sleep.Wake(s.writeWake)
	}()
	if err := s.await(ctx, func() bool { return len(s.writing) == 0 }); err != nil {
		return err
	}
	if err := s.sealAll(ctx); err != nil {
		return err
	}
	d, now := s.definition(), s.Describe()
	if remove && now.UnsealedRecords > 0 {
		return fmt.Errorf("stream %q keeps its live log until its files meet their rule: %s", d.Name, now.Trouble)
	}
	why := "it was closed"
	if d.Closed, d.Removed = true, remove; remove {
		why = "it was removed"
	} else if now.Closed {
		return nil
	}
	if err := s.redefine(ctx, d, why); err != nil || !remove {
		return err
	}
	err := s.keeper.forget(ctx, &d)
	s.fail(cmp.Or(err, notFound(d.Name)))
	return err
}

// forget ends the removal of a stream.
func (k *Keeper) forget(ctx context.Context, d *definition) error {
	if err := k.logs.Delete(ctx, d.origin()); err != nil {
		return err
	}
	return k.shelf.DB.Update(ctx, func(tx *metadb.Tx) { tx.RemoveStream(d.Name) })
}
