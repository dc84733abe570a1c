package client

import (
	"context"
	"io"
	"sync"

	"github.com/gems-archive/gems/internal/sleep"
)

// Reading small files is bound by latency, so they are read ahead in runs, each
// run on a goroutine of its own. That holds about runsAhead × runBytes of memory,
// and at most runsAhead × runFiles descriptors.
const (
	readAheadBelow = 256 << 10
	runBytes       = 1 << 20
	runFiles       = 32
	runsAhead      = 16
)

var runBuffers = sync.Pool{New: func() any { return new([runBytes]byte) }}

// outgoingFile is a file on its way to Put.
type outgoingFile struct {
	*localFile
	// loaded files need no more reading: data and outcome are final.
	loaded  bool
	data    []byte
	outcome fileOutcome
}

// fileRun is consecutive files of the stream. It may be used once ready is closed.
type fileRun struct {
	files  []outgoingFile
	buffer *[runBytes]byte
	ready  chan struct{}
}

// uploadSource is the Source of an upload.
type uploadSource struct {
	ctx      context.Context
	walk     *treeWalk
	onGrowth func(*localFile)
	runs     chan *fileRun
	loaders  sync.WaitGroup

	// mu lets close wait for a call that outlives Put, as a request's body may.
	mu      sync.Mutex
	drained bool
	cursor  folderCursor
	run     *fileRun
	current outgoingFile
	reading *readingFile
	offset  int64
	// listed sees the very bytes that Read hands over.
	listed *listCheck
}

func newUploadSource(ctx context.Context, walk *treeWalk, onGrowth func(*localFile)) *uploadSource {
	return &uploadSource{
		ctx: ctx, walk: walk, onGrowth: onGrowth,
		runs: make(chan *fileRun, runsAhead), cursor: folderCursor{root: walk.root}, run: &fileRun{},
	}
}

// enqueue adds files to the stream, and blocks while enough has been read ahead.
func (s *uploadSource) enqueue(files []neededFile) error {
	for len(files) > 0 {
		run := &fileRun{ready: make(chan struct{}), files: make([]outgoingFile, 0, min(len(files), runFiles))}
		for bytes := int64(0); len(files) > 0 && len(run.files) < runFiles && bytes+readAheadBelow <= runBytes; files = files[1:] {
			run.files = append(run.files, outgoingFile{localFile: files[0].localFile})
			if files[0].Size < readAheadBelow {
				bytes += files[0].Size
			}
		}
		if err := sleep.Send(s.ctx, s.runs, run); err != nil {
			return err
		}
		s.loaders.Go(func() { s.load(run) })
	}
	return nil
}

func (s *uploadSource) endOfFiles() { close(s.runs) }

func (s *uploadSource) load(run *fileRun) {
	defer close(run.ready)
	cursor := folderCursor{root: s.walk.root}
	defer cursor.close()
	// Asking for all of the run's bytes before waiting for any keeps the disk's queue full.
	var opened [runFiles]*readingFile
	for i := range run.files {
		f := &run.files[i]
		f.loaded = f.Kind != KindFile
		if f.loaded || f.Size >= readAheadBelow || s.ctx.Err() != nil {
			continue
		}
		if opened[i], f.err = f.open(&cursor, s.walk.meter); f.err == nil {
			adviseNeeded(opened[i].fd, readAheadBelow)
		}
	}
	run.buffer = runBuffers.Get().(*[runBytes]byte)
	room := run.buffer[:]
	for i, r := range opened {
		if r == nil {
			continue
		}
		// One that has outgrown its room since the walk is read when its turn comes.
		if f := &run.files[i]; f.Size <= int64(len(room)) {
			f.loaded, f.data, room = true, room[:f.Size], room[f.Size:]
			if f.err = r.readAt(f.data, 0); f.err == nil {
				f.outcome, f.err = r.settle(s.ctx)
			}
		}
		r.close()
	}
}

// hasFiles waits until the stream has a file left or has ended.
func (s *uploadSource) hasFiles() bool {
	if len(s.run.files) > 0 {
		return true
	}
	if s.run.buffer != nil {
		runBuffers.Put(s.run.buffer)
		s.run.buffer = nil
	}
	run, ok := <-s.runs
	if !ok {
		s.drained = s.drained || s.ctx.Err() == nil
		return false
	}
	<-run.ready
	s.run = run
	return true
}

// Next implements Source.
func (s *uploadSource) Next() (FileInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeFile()
	for s.ctx.Err() == nil && s.hasFiles() {
		f := s.run.files[0]
		s.run.files = s.run.files[1:]
		if f.err == nil && !f.loaded {
			if s.reading, f.err = f.open(&s.cursor, s.walk.meter); f.err == nil {
				adviseSequential(s.reading.fd)
			}
		}
		if s.ctx.Err() == nil && s.walk.admit(f.localFile) {
			s.current, s.offset, s.listed = f, 0, s.walk.manifest.begin(f.rel)
			return f.FileInfo, nil
		}
		s.closeFile()
		s.walk.meter.advance(f.Size)
	}
	if err := s.ctx.Err(); err != nil {
		return FileInfo{}, err
	}
	return FileInfo{}, io.EOF
}

// Read implements Source.
func (s *uploadSource) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	f := &s.current
	if f.err != nil || s.offset == f.Size {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), f.Size-s.offset)]
	if f.loaded {
		copy(p, f.data[s.offset:])
	} else if f.err = s.reading.readBulk(p, s.offset); f.err != nil {
		return 0, io.EOF
	}
	s.listed.see(p)
	s.offset += int64(len(p))
	s.walk.meter.advance(int64(len(p)))
	return len(p), nil
}

// Finish implements Source.
func (s *uploadSource) Finish() (Trailer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.closeFile()
	f := &s.current
	if s.reading != nil && f.err == nil {
		f.outcome, f.err = s.reading.settle(s.ctx)
	}
	if err := s.ctx.Err(); err != nil {
		return Trailer{}, err
	}
	if f.err == nil && s.offset == f.Size {
		f.err = s.listed.verdict()
	}
	s.walk.meter.advance(f.Size - s.offset)
	if !s.walk.admit(f.localFile) {
		return Trailer{Abandon: true}, nil
	}
	if f.outcome.grew {
		s.onGrowth(f.localFile)
	}
	return Trailer{Reread: f.outcome.reread}, nil
}

func (s *uploadSource) closeFile() {
	if s.reading != nil {
		s.reading.close()
		s.reading = nil
	}
}

// close, called once ctx has ended, reports whether the stream was read to its end.
func (s *uploadSource) close() (drained bool) {
	s.loaders.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeFile()
	s.cursor.close()
	return s.drained
}
