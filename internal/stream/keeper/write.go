package keeper

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/stream"
)

const (
	// queueBytes bounds the parcels of one stream that are not yet synced.
	queueBytes = 12 << 20
	// Unless keep_free is set, the live log leaves a tenth of its disk, within these bounds, to the catalog.
	leastFree, mostFree = 16 << 20, 2 << 30
)

// keepWriting puts all the parcels that are waiting into one message, so that one sync serves them.
func (s *Stream) keepWriting() {
	for s.ctx.Err() == nil {
		select {
		case <-s.writeWake:
		case <-s.ctx.Done():
		}
		for s.ctx.Err() == nil && s.waitForRoom() {
			m, batches := s.gather()
			if m == nil {
				break
			}
			if err := s.append(m, batches); err != nil {
				s.fail(err)
				return
			}
			s.synced(m)
		}
	}
}

// waitForRoom reports whether there is something to write, once there is room for it.
func (s *Stream) waitForRoom() bool {
	for s.ctx.Err() == nil {
		s.mu.Lock()
		idle := len(s.queue) == 0
		s.mu.Unlock()
		reason := ""
		if !idle {
			reason = s.whyNoRoom()
		}
		if s.setWaiting(reason, reason != ""); reason == "" {
			return !idle
		}
		sleep.Wake(s.sealWake)
		_ = sleep.For(s.ctx, backoff.First)
	}
	return false
}

func (s *Stream) whyNoRoom() string {
	settings := s.keeper.settings()
	if s.log.Size() >= settings.LiveLimit {
		return fmt.Sprintf("its live log has reached streams.live_limit, %s, until more is sealed", humanize.Bytes(uint64(settings.LiveLimit)))
	}
	if s.keeper.outside {
		return ""
	}
	return WhyDiskIsFull(settings.Folder, settings.KeepFree, int64(s.log.MaxMessage()))
}

// WhyDiskIsFull is empty if a folder in state_dir can take so many bytes under the setting streams.keep_free.
func WhyDiskIsFull(folder string, keepFree, bytes int64) string {
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil || disk.Blocks == 0 {
		return ""
	}
	keep := uint64(keepFree)
	if keep == 0 {
		keep = min(max(disk.Blocks*uint64(disk.Bsize)/10, leastFree), mostFree)
	}
	if disk.Bavail*uint64(disk.Bsize) < keep+uint64(bytes) {
		return fmt.Sprintf("the disk of state_dir is down to the %s that the live log leaves free (streams.keep_free); make room there", humanize.Bytes(keep))
	}
	return ""
}

func (s *Stream) setWaiting(reason string, full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting != reason {
		s.waiting, s.full = reason, full
		s.announce()
	}
}

// gather takes parcels from the queue, and stamps them.
func (s *Stream) gather() (*message, []client.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 || s.closing || s.filed.Definition.Closed {
		return nil, nil
	}
	s.floor = later(s.floor, s.shelf.Now().UTC())
	m := &message{From: s.end, To: s.end, Time: s.floor, number: s.last.number + 1}
	var batches []client.Batch
	size, entries := 0, map[*session]int{}
	for _, p := range s.queue {
		if size += p.weight(); size > s.log.MaxMessage() && len(batches) > 0 {
			break
		}
		if _, entered := entries[p.session]; !entered {
			entries[p.session], m.Publishers = len(m.Publishers), append(m.Publishers, progress{Name: p.session.name, Transient: p.session.transient})
		}
		entry := &m.Publishers[entries[p.session]]
		if entry.Sequence = p.sequence; p.checkpoint != "" {
			entry.Checkpoint = []byte(p.checkpoint)
		}
		m.To, m.Landmark, batches = m.To.plus(p.length), m.Landmark || p.landmark, append(batches, p.batch)
		p.end = m.To.Position
	}
	s.writing = slices.Clone(s.queue[:len(batches)])
	s.queue = slices.Delete(s.queue, 0, len(batches))
	return m, batches
}

// append tries until the log has the message. Giving up would leave it open whether it does.
func (s *Stream) append(m *message, batches []client.Batch) error {
	encoded, err := m.encode(batches)
	if err != nil {
		return err
	}
	for failures := 1; ; failures++ {
		switch err := s.log.Append(s.ctx, m.number, encoded); {
		case err == nil:
			return nil
		case s.ctx.Err() != nil:
			return context.Cause(s.ctx)
		case errors.Is(err, stream.ErrLogChanged):
			return client.Errorf(client.CodeBusy, "stream %q is being reopened: %v", s.name, err)
		default:
			s.setWaiting("its live log takes no records: "+err.Error(), false)
		}
		_ = sleep.For(s.ctx, backoff.After(failures))
	}
}

// synced shows a message to readers, and to its publishers.
func (s *Stream) synced(m *message) {
	size := s.keeper.settings().SealSize
	s.mu.Lock()
	first := s.end.Position == s.filed.State.Sealed.Position
	s.take(m)
	s.tail = append(s.tail, m)
	for _, p := range s.writing {
		p.session.synced(p)
		s.room.Release(int64(p.weight()))
	}
	s.writing = nil
	if s.announce(); first || s.ripe(size) {
		sleep.Wake(s.sealWake)
	}
	s.mu.Unlock()
	s.keeper.tails.add(s, m)
}
