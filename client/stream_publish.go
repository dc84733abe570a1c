package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	defaultWindow = 16 << 20
	// eagerParcels is how many parcels may await their Ack before the next must be full to follow.
	eagerParcels = 4
)

var errPublisherClosed = errors.New("the publisher has been closed")

// PublishService is the part of a Service that a Publisher uses.
type PublishService interface {
	Publish(ctx context.Context, req PublishRequest, feed Feed) error
	Offer(ctx context.Context, req OfferRequest) (OfferReply, error)
	Put(ctx context.Context, opts PutOptions, src Source, progress ProgressFunc) (PutReply, error)
}

// PublisherOptions adjust a Publisher. Its functions may be nil, and must not send.
type PublisherOptions struct {
	// Window is how many bytes may await their Ack before Send waits. The default is 16 MiB.
	Window int
	// GiveUp is how long gemsd may be out of reach. The default is until the context ends.
	GiveUp time.Duration
	// Acknowledged hears of every Ack after the first, and so of the records that were refused.
	Acknowledged func(Ack)
	// Waiting hears why nothing moves, and an empty reason once it moves again.
	Waiting func(reason string)
}

// Publisher appends records to a stream, each once and in order. It sends at once while
// the stream keeps up, and in batches when it does not. It keeps what has not been
// acknowledged, and sends that again if gemsd restarts. It is safe for concurrent use.
type Publisher struct {
	svc  PublishService
	req  PublishRequest
	opts PublisherOptions
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	// queue holds the parcels that are cut and not acknowledged, and open is the one after them.
	queue []Parcel
	open  Parcel
	// sent counts those of the queue that this connection has taken, and held the bytes of both.
	sent, held int
	// checkpoint is the last that was given.
	checkpoint     string
	resumed, acked Ack
	// forgotten is where the stream's count begins, if it forgot a transient name meanwhile.
	forgotten      int64
	refused        int64
	begun, closing bool
	waiting        string
	failure        error
}

// NewPublisher opens a stream, and creates it if there is none. Without req.Publisher it makes
// up a name. With one, it takes over from whoever has that name, and Resumed says how far they came.
// The publisher ends with ctx, and then drops what it has not sent: Close it first.
func NewPublisher(ctx context.Context, svc PublishService, req PublishRequest, opts PublisherOptions) (*Publisher, error) {
	if req.Publisher == "" {
		req.Publisher, req.Transient = rand.Text(), true
	}
	opts.Window = cmp.Or(opts.Window, defaultWindow)
	p := &Publisher{svc: svc, req: req, opts: opts, done: make(chan struct{})}
	p.changed.L = &p.mu
	var running context.Context
	running, p.stop = context.WithCancel(ctx)
	go p.run(running)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.await(context.WithoutCancel(ctx), func() bool { return p.begun }); err != nil {
		return nil, err
	}
	return p, nil
}

// Resumed is what the stream held of this publisher's name at the start.
// The records that are sent follow those.
func (p *Publisher) Resumed() Ack { return p.resumed }

// Acknowledged is what the stream has synced so far.
func (p *Publisher) Acknowledged() Ack {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.acked
}

// Done is closed once the publisher has ended, which a source that rests would not otherwise learn.
func (p *Publisher) Done() <-chan struct{} { return p.done }

// Err says why the publisher has ended, unless that was by Close.
func (p *Publisher) Err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if errors.Is(p.failure, errPublisherClosed) {
		return nil
	}
	return p.failure
}

// Sequence is the number that the next record will have in the publisher's sequence.
func (p *Publisher) Sequence() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open.end()
}

// Send queues copies of records, and waits only while the window is full. They are safe
// once Flush or Close has returned. The stream sets their positions and times.
// A record of over MaxInline bytes is first stored as a file.
func (p *Publisher) Send(ctx context.Context, records ...Record) error {
	records, err := p.attachLarge(ctx, records)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range records {
		if err := p.makeRoom(ctx, records[i].PackedSize()); err != nil {
			return err
		}
		p.add(&records[i])
	}
	p.offer()
	return nil
}

// SendAt is Send for a source that can be read again. The checkpoint says how far it has
// been read, these records included, and is stored together with them or not at all.
// Their PackedSize must add up to no more than MaxParcel. There need not be any.
func (p *Publisher) SendAt(ctx context.Context, checkpoint string, records ...Record) error {
	if len(checkpoint) > MaxCheckpoint {
		return Errorf(CodeUsage, "a checkpoint has %d bytes and the limit is %d", len(checkpoint), MaxCheckpoint)
	}
	records, err := p.attachLarge(ctx, records)
	if err != nil {
		return err
	}
	size := 0
	for i := range records {
		size += records[i].PackedSize()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.makeRoom(ctx, size); err != nil {
		return err
	}
	for i := range records {
		p.add(&records[i])
	}
	if checkpoint != "" && (checkpoint != p.checkpoint || len(records) > 0) {
		p.open.Checkpoint, p.checkpoint = checkpoint, checkpoint
	}
	p.offer()
	return nil
}

// PackedSize is the most that a record takes of a Parcel.
func (r *Record) PackedSize() int {
	const framing, fileReference = 8, 64
	switch {
	case r.File != nil:
		return framing + len(r.Name) + fileReference + len(r.File.Path)
	case len(r.Data) > MaxInline:
		return framing + len(r.Name) + fileReference + MaxPathLength
	}
	return framing + len(r.Name) + len(r.Data)
}

// Flush waits until all that was sent before it has been acknowledged.
func (p *Publisher) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	end, checkpoint := p.open.end(), p.checkpoint
	return p.await(ctx, func() bool {
		return p.drained() || p.acked.Sequence > end || p.acked.Sequence == end && p.acked.Checkpoint == checkpoint
	})
}

// Close flushes and ends the publisher, or just ends it once ctx does. It fails if any record
// is not in the stream, unless that was refused and options' Acknowledged has heard of it.
func (p *Publisher) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closing = true
	p.changed.Broadcast()
	p.mu.Unlock()
	defer context.AfterFunc(ctx, p.stop)()
	<-p.done

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.drained():
		return cmp.Or(context.Cause(ctx), p.failure)
	case p.refused > 0 && p.opts.Acknowledged == nil:
		return Errorf(CodeFailed, "stream %q took all but %d records, which are not valid as %s", p.req.Name, p.refused, p.acked.Format)
	}
	return nil
}

// The methods below need p.mu.

func (p *Publisher) drained() bool { return len(p.queue) == 0 && p.open.empty() }

// await waits until ready, which goes before a failure.
func (p *Publisher) await(ctx context.Context, ready func() bool) error {
	if ready() {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})()
	for !ready() {
		if err := cmp.Or(p.failure, context.Cause(ctx)); err != nil {
			return err
		}
		p.changed.Wait()
	}
	return nil
}

// makeRoom returns once the open parcel has room for size bytes.
func (p *Publisher) makeRoom(ctx context.Context, size int) error {
	if size > MaxParcel {
		return Errorf(CodeUsage, "records that must be stored together have %d bytes and the limit is %d; send fewer at once", size, MaxParcel)
	}
	if p.held >= p.opts.Window {
		p.offer()
		if err := p.await(ctx, func() bool { return p.held < p.opts.Window }); err != nil {
			return err
		}
	}
	if p.failure != nil {
		return p.failure
	}
	if p.closing {
		return errPublisherClosed
	}
	if len(p.open.Batch.Packed)+size > MaxParcel {
		p.cut()
		p.open.Batch.Packed = make([]byte, 0, MaxParcel)
		p.changed.Broadcast()
	}
	if packed := &p.open.Batch.Packed; len(*packed)+size > cap(*packed) {
		*packed = slices.Grow(*packed, min(len(*packed)+size, MaxParcel-len(*packed)))
	}
	return nil
}

func (p *Publisher) add(r *Record) {
	batch, before := &p.open.Batch, len(p.open.Batch.Packed)
	batch.Append(Record{Data: r.Data, Name: r.Name, File: r.File, Landmark: r.Landmark, Reduced: r.Reduced})
	p.held += len(batch.Packed) - before
}

// offer wakes the connection if it would take the open parcel.
func (p *Publisher) offer() {
	if p.mayCut() {
		p.changed.Broadcast()
	}
}

// mayCut holds back a parcel with only a checkpoint until no other is under way,
// because nothing but its text shows that it has been acknowledged.
func (p *Publisher) mayCut() bool {
	if p.open.Batch.Count == 0 {
		return p.open.Checkpoint != "" && len(p.queue) == 0
	}
	return len(p.queue) < eagerParcels || p.closing
}

func (p *Publisher) cut() {
	p.queue = append(p.queue, p.open)
	p.open = Parcel{Sequence: p.open.end()}
}

func (p *Parcel) end() int64  { return p.Sequence + int64(p.Batch.Count) }
func (p *Parcel) empty() bool { return p.Batch.Count == 0 && p.Checkpoint == "" }
