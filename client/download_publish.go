package client

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// bulkSyncFrom is the number of files from which syncing a whole file system,
// with whatever others have written to it, beats syncing each file.
const bulkSyncFrom = 32

// publish makes the staged files of a batch durable, then names them, and clears
// away the temporary files that no later run can use.
func (d *downloader) publish(batch []*incomingFile) {
	syncErr := d.syncer.flush()
	if syncErr != nil {
		d.abort(syncErr)
	}
	byFolder := map[Path][]*incomingFile{}
	for _, f := range batch {
		switch {
		case f.Kind == KindFolder && f.ID != 0 && f.state.is(fileWanted):
			d.unfinished = append(d.unfinished, f)
		case f.state.is(fileStaged) && syncErr != nil:
			d.fail(f, syncErr)
		}
		if f.large != nil {
			defer f.large.close()
		}
		if f.temp != "" && (f.state.is(fileStaged) || f.state.is(fileFailed)) {
			byFolder[f.rel.Parent()] = append(byFolder[f.rel.Parent()], f)
		}
	}
	groups := make([][]*incomingFile, 0, len(byFolder))
	for _, files := range byFolder {
		groups = append(groups, files)
	}
	eachBelow(d.root, groups, writeWorkers, d.publishFolder)
}

// publishFolder handles files that share a folder.
func (d *downloader) publishFolder(cursor *folderCursor, files []*incomingFile) {
	dir, err := cursor.enter(files[0].rel.Parent())
	if err == nil {
		for _, f := range files {
			if f.state.is(fileStaged) {
				if err := giveFinalName(dir, f); err != nil {
					d.fail(f, err)
				}
			}
			if f.state.is(fileFailed) {
				_ = unix.Unlinkat(dir, f.temp, 0)
			}
		}
		err = d.syncer.persistFolder(dir)
	}
	for _, f := range files {
		if err != nil {
			d.fail(f, err)
		} else if f.state.end(fileDone) {
			d.count(f)
		}
	}
}

func giveFinalName(dir int, f *incomingFile) error {
	// A second get to the same place uses the same temporary names.
	var st unix.Stat_t
	err := lstatAt(dir, f.temp, &st)
	switch {
	case errors.Is(err, unix.ENOENT), err == nil && f.Kind == KindFile && st.Size != f.Size:
		return errOtherWriter
	case err != nil:
		return err
	case f.displaces:
		return unix.Renameat(dir, f.temp, dir, f.rel.Base())
	}
	return renameExclusive(dir, f.temp, f.rel.Base())
}

// renameByLink is renameExclusive for file systems whose rename always replaces.
func renameByLink(dir int, from, to string) error {
	if unix.Linkat(dir, from, dir, to, 0) == nil {
		return unix.Unlinkat(dir, from, 0)
	}
	// Either the name is taken or there are no hard links here.
	var st unix.Stat_t
	switch err := lstatAt(dir, to, &st); {
	case err == nil:
		return unix.EEXIST
	case !errors.Is(err, unix.ENOENT):
		return err
	}
	return unix.Renameat(dir, from, dir, to)
}

func syncOpen(fd int) error { return restarting(func() error { return unix.Fsync(fd) }) }

// diskSyncer makes files and folders durable, one by one or, in bulk, a file
// system at a time. A destination may span several.
type diskSyncer struct {
	bulk bool
	mu   sync.Mutex
	// systems holds a descriptor for each device, or -1 if it cannot sync in bulk.
	systems map[uint64]int
}

// persist makes fd, which stands as st, durable by the end of the next flush.
func (s *diskSyncer) persist(fd int, st *unix.Stat_t) error {
	if s.bulk && s.covers(fd, uint64(st.Dev)) { //nolint:unconvert // Dev's type differs between systems.
		return nil
	}
	err := syncOpen(fd)
	if kindOf(st) == KindFolder && errors.Is(err, unix.EINVAL) {
		return nil // This file system has no way to sync a folder.
	}
	return err
}

func (s *diskSyncer) persistFolder(fd int) error {
	var st unix.Stat_t
	if err := statOpen(fd, &st); err != nil {
		return err
	}
	return s.persist(fd, &st)
}

func (s *diskSyncer) covers(fd int, device uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	held, known := s.systems[device]
	if !known {
		held = -1
		if syncsInBulk(fd) {
			if copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
				held = copied
			}
		}
		if s.systems == nil {
			s.systems = map[uint64]int{}
		}
		s.systems[device] = held
	}
	return held >= 0
}

func (s *diskSyncer) descriptors() (fds []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fd := range s.systems {
		if fd >= 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}

func (s *diskSyncer) flush() error {
	for _, fd := range s.descriptors() {
		if err := syncFileSystem(fd); err != nil {
			return fmt.Errorf("cannot sync the destination: %w; check its disk and run the command again", err)
		}
	}
	return nil
}

func (s *diskSyncer) close() {
	for _, fd := range s.descriptors() {
		closeQuietly(fd)
	}
}
