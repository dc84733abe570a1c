package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/journal"
	"github.com/gems-archive/gems/metadb"
	"github.com/gems-archive/gems/policies"
)

const (
	commitEvery = 15 * time.Second
	// windDown is how long an interrupted put may take to commit its finished files.
	windDown = 5 * time.Second
)

// incoming is a file that has been read, and is not committed yet.
type incoming struct {
	client.FileInfo
	rule   string
	places []*place
	// hashed is closed once a large file's SHA256 is set.
	hashed chan struct{}
	reread blob.Hash
}

// put is one run of Put. One goroutine reads the source; blobs are hashed and
// written behind it, and commits follow behind those.
type put struct {
	*packer
	client.PutOptions
	ledger

	// filling guards the packer and the batch, against the commit timer.
	filling sync.Mutex
	batch   []*incoming
	// committed is closed when the latest commit has ended.
	committed chan struct{}
	// depositing gathers the records in deposited, instead of committing them.
	depositing bool
	deposited  []metadb.Record
}

// Put stores the files of src, committing as it goes.
func (a *Archive) Put(ctx context.Context, opts client.PutOptions, src client.Source, progress client.ProgressFunc) (client.PutReply, error) {
	if err := opts.Meta.Validate(); err != nil {
		return client.PutReply{}, err
	}
	return a.put(ctx, opts, func(p *put) error { return p.next(src) }, progress, nil)
}

// put calls next until that returns io.EOF. With name set it commits nothing by
// itself, and calls that at the end.
func (a *Archive) put(ctx context.Context, opts client.PutOptions, next func(*put) error, progress client.ProgressFunc, name func(*put) error) (client.PutReply, error) {
	v, err := a.Fleet.View(ctx)
	if err != nil {
		return client.PutReply{}, err
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(windDown, cancel) })()

	p := &put{PutOptions: opts, committed: make(chan struct{}), depositing: name != nil}
	p.blocked, p.stored = map[string]error{}, map[gradeKey]int64{}
	close(p.committed)
	var written atomic.Int64
	err = a.writing(ctx, progress, func(w *writer) error {
		w.ctx, w.firstCopy, w.written = lasting, opts.FirstCopy, &written
		p.packer = w.newPacker(v, func(metadb.Blob, policies.Demand) bool { return true })
		if err := p.receive(ctx, next); err != nil || name == nil {
			return err
		}
		if err := p.settle(); err != nil {
			return err
		}
		return name(p)
	})
	p.reply.WrittenBytes = written.Load()
	if err == nil {
		err = a.DB.View(ctx, p.grade)
	}
	if p.stopped != nil {
		p.reply.Stopped = p.stopped.Error()
	}
	return p.reply, err
}

func (p *put) receive(ctx context.Context, next func(*put) error) error {
	stop := make(chan struct{})
	var timer sync.WaitGroup
	timer.Go(func() {
		for tick := time.Tick(commitEvery); ; {
			select {
			case <-tick:
				p.cut(0)
			case <-stop:
				return
			}
		}
	})
	var err error
	for err == nil && p.going() {
		if err = ctx.Err(); err == nil {
			err = next(p)
			p.cut(batchFiles)
		}
	}
	close(stop)
	timer.Wait()
	p.cut(0)
	<-p.committed
	if err == io.EOF { //nolint:errorlint // only the source's own end is a clean one
		return nil
	}
	return err
}

// cut starts the commit of the batch, if it has at least so many files.
func (p *put) cut(least int) {
	p.filling.Lock()
	defer p.filling.Unlock()
	if len(p.batch) < least {
		return
	}
	p.seal()
	<-p.committed
	p.forget()
	batch, done := p.batch, make(chan struct{})
	p.batch, p.committed = nil, done
	go func() {
		defer close(done)
		if err := p.commitBatch(batch); err != nil {
			p.stop(err)
		}
	}()
}

// followReload puts the files to come under the rules that are in force now.
func (p *put) followReload() error {
	if p.Fleet.Config() == p.view.Config {
		return nil
	}
	v, err := p.Fleet.View(p.ctx)
	if err != nil {
		return err
	}
	p.cut(0)
	p.filling.Lock()
	defer p.filling.Unlock()
	<-p.committed
	p.view = v
	p.forget()
	return nil
}

// next reads one file.
func (p *put) next(src client.Source) error {
	info, err := src.Next()
	if err != nil {
		return err
	}
	if err := p.followReload(); err != nil {
		return err
	}
	f := &incoming{FileInfo: info, rule: ruleOf(p.view.Rules, info.Path, info.Kind)}
	f.SHA256, f.MTime = blob.Hash{}, f.MTime.UTC()
	if err := checkCopies(p.view, f.rule, p.Copies); err != nil {
		return err
	}
	if cause := errors.Join(journal.CheckInfo(info), p.blockage(f.rule)); cause != nil {
		p.fail(f.Path, cause.Error())
		_, err := src.Finish()
		return err
	}
	if f.Size >= blob.PackBelow {
		return p.readLarge(src, f)
	}
	p.filling.Lock()
	defer p.filling.Unlock()
	var data []byte
	if f.Size > 0 {
		data = p.slot(policies.Demand{Rule: f.rule, Copies: p.Copies}, f.Size)
		_, err = io.ReadFull(src, data)
	}
	if whole, err := p.finish(src, f, err); !whole {
		return err
	}
	if f.Kind == client.KindFile {
		f.SHA256 = blob.Sum(data)
	}
	if f.Size > 0 {
		f.places = []*place{p.add(f.SHA256, f.Size)}
	}
	p.batch = append(p.batch, f)
	return nil
}

// finish ends a file, and reports whether it was read whole and is to be kept.
func (p *put) finish(src client.Source, f *incoming, readErr error) (bool, error) {
	if readErr != nil && readErr != io.EOF && readErr != io.ErrUnexpectedEOF { //nolint:errorlint // io.ReadFull returns them bare
		return false, readErr
	}
	trailer, err := src.Finish()
	if err == io.EOF { //nolint:errorlint // as above
		err = io.ErrUnexpectedEOF
	}
	if err == nil && readErr != nil && !trailer.Abandon {
		p.fail(f.Path, fmt.Sprintf("it ended before its %d bytes were read; put it again", f.Size))
	}
	f.reread = trailer.Reread
	return err == nil && readErr == nil && !trailer.Abandon, err
}

// readLarge cuts a file into segments. Each is hashed twice, side by side: for
// its own name, and in turn for the file's.
func (p *put) readLarge(src client.Source, f *incoming) (err error) {
	whole := sha256.New()
	for left := f.Size; left > 0 && err == nil; left -= blob.TargetSize {
		if cause := p.failure(f); cause != nil {
			p.block(f, cause)
			_, err := src.Finish()
			return err
		}
		buffer := blob.NewBuffer(int(min(left, blob.TargetSize)))
		if _, err = io.ReadFull(src, buffer.Data); err != nil {
			buffer.Release()
			break
		}
		s, before, hashed := newShipment(policies.Demand{Rule: f.rule, Copies: p.Copies}), f.hashed, make(chan struct{})
		f.places, f.hashed = append(f.places, &place{ship: s, length: int64(len(buffer.Data))}), hashed
		extend := func(data []byte) blob.Hash {
			defer close(hashed)
			whole.Write(data)
			f.SHA256 = blob.Hash(whole.Sum(nil))
			return f.SHA256
		}
		if before == nil {
			// So far the file and its first segment are the same bytes.
			p.dispatch(s, buffer, extend, nil)
		} else {
			p.dispatch(s, buffer, blob.Sum, func(data []byte) {
				<-before
				extend(data)
			})
		}
	}
	if kept, err := p.finish(src, f, err); !kept {
		return err
	}
	p.filling.Lock()
	defer p.filling.Unlock()
	p.batch = append(p.batch, f)
	return nil
}

// failure returns the error of a recent segment that no store took, so that
// the rest of a huge file is not read in vain.
func (p *put) failure(f *incoming) error {
	for _, at := range f.places[max(len(f.places)-2*workBlobs, 0):] {
		select {
		case <-at.ship.safe:
			if at.ship.err != nil {
				return at.ship.err
			}
		default:
		}
	}
	return nil
}
