package transfer

import (
	"bytes"
	"context"
	"crypto"
	_ "crypto/sha1" // for stores that compute nothing better
	"errors"
	"hash"
	"io"
	"sync"
	"time"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

const (
	// After maxHashFailures in a row, a store is not asked to hash for retryFarSide.
	maxHashFailures = 3
	retryFarSide    = time.Hour
)

// Digest is the hash of a copy's stored bytes, in the algorithm of its store.
type Digest []byte

// Object is a whole blob or entry, as one store should have it.
type Object struct {
	Name string
	Size int64
	Hash blob.Hash
	// Digest is what was recorded of the copy, if anything.
	Digest Digest
}

// Sums hashes one buffer for several stores, once for each algorithm.
type Sums struct{ once sync.Map }

func (s *Sums) of(algorithm crypto.Hash, data []byte) Digest {
	if s == nil {
		return sum(algorithm, data)
	}
	get, _ := s.once.LoadOrStore(algorithm, sync.OnceValue(func() Digest { return sum(algorithm, data) }))
	return get.(func() Digest)()
}

func sum(algorithm crypto.Hash, data []byte) Digest {
	h := algorithm.New()
	h.Write(data)
	return h.Sum(nil)
}

// medium is the store that has the stored bytes.
func (l *Link) medium() store.Store {
	if l.encoder != nil {
		return l.encoder.Unwrap()
	}
	return l.store
}

func (l *Link) storedName(name string) string {
	if l.encoder != nil {
		return l.encoder.StoredName(name)
	}
	return name
}

// algorithm is what the far side computes, or zero.
func (l *Link) algorithm() crypto.Hash {
	if hasher, ok := l.medium().(store.Hasher); ok {
		return hasher.Algorithm()
	}
	return 0
}

// recorded is the algorithm of the digests that must be recorded, or zero.
func (l *Link) recorded() crypto.Hash {
	if algorithm := l.algorithm(); l.encoder != nil || algorithm != crypto.SHA256 {
		return algorithm
	}
	return 0
}

// Hashes reports whether the store can hash its objects itself.
func (l *Link) Hashes() bool { return l.algorithm() != 0 }

// expected is what the far side should answer, or nil if that is not known.
func (l *Link) expected(o Object) Digest {
	switch algorithm := l.algorithm(); {
	case algorithm == 0:
	case l.recorded() == 0:
		return o.Hash[:]
	case len(o.Digest) == algorithm.Size():
		return o.Digest
	}
	return nil
}

// putDigesting is the store's Put, which also hashes the stored bytes meanwhile.
func (l *Link) putDigesting(ctx context.Context, w Write, body store.Body) error {
	algorithm := l.recorded()
	if algorithm == 0 || w.Digested == nil {
		return l.store.Put(ctx, w.Name, body)
	}
	var digest Digest
	var hashing sync.WaitGroup
	if l.encoder != nil {
		body.Stored = func(stored []byte) { digest = sum(algorithm, stored) }
	} else {
		hashing.Go(func() { digest = w.Sums.of(algorithm, w.Buffer.Data) })
	}
	err := l.store.Put(ctx, w.Name, body)
	if hashing.Wait(); err == nil {
		w.Digested(digest)
	}
	return err
}

// Reread reads a whole object from the medium, and checks it. It returns the
// digest to record, if the store needs one.
func (l *Link) Reread(ctx context.Context, o Object) (Digest, error) {
	l.reading.Add(1)
	defer l.reading.Add(-1)
	return result(ctx, l, call{slot: l.reads}, func(ctx context.Context, tick store.Tick) (Digest, error) {
		return l.reread(ctx, l.storedName(o.Name), o, tick)
	})
}

func (l *Link) reread(ctx context.Context, stored string, o Object, tick store.Tick) (Digest, error) {
	buffer := blob.NewBuffer(int(o.Size))
	defer buffer.Release()
	into := buffer.Data[:o.Size+1]
	var digest hash.Hash
	raw := io.Discard
	if algorithm := l.recorded(); algorithm != 0 {
		digest = algorithm.New()
		raw = digest
	}
	var n int
	var err error
	began := time.Now()
	if l.encoder != nil {
		n, err = l.encoder.ReadStored(ctx, stored, o.Name, into, tick, raw)
	} else if n, err = l.store.Read(ctx, stored, 0, into, tick); err == nil {
		_, err = raw.Write(into[:n])
	}
	if err != nil {
		return nil, err
	}
	l.learn(int64(n), time.Since(began))
	if blob.Sum(into[:n]) != o.Hash {
		return nil, ErrCorrupt
	}
	if digest == nil {
		return nil, nil
	}
	return digest.Sum(nil), nil
}

// Testimony is what came of asking a store to hash a copy.
type Testimony struct {
	// Remote says that the store's word was taken, and nothing was read.
	Remote bool
	// False says that rereading contradicted the store.
	False bool
}

// Attest checks a copy by the store's own hash. It rereads if told to, if the
// store gives no hash, and before it believes a wrong one.
func (l *Link) Attest(ctx context.Context, o Object, reread func() (Digest, error), sampled bool) (Testimony, error) {
	expected := l.expected(o)
	if expected == nil || !l.hashFailures.allows() {
		_, err := reread()
		return Testimony{}, err
	}
	var said Digest
	var asking sync.WaitGroup
	asking.Go(func() { said = l.hashRemotely(ctx, o.Name) })
	if !sampled {
		if asking.Wait(); bytes.Equal(said, expected) {
			l.hashFailures.note(false)
			return Testimony{Remote: true}, nil
		}
	}
	digest, err := reread()
	if asking.Wait(); err == nil {
		l.hashFailures.note(said == nil)
	}
	o.Digest = digest
	contradicted := bytes.Equal(said, expected) && errors.Is(err, ErrCorrupt) || said != nil && err == nil && !bytes.Equal(said, l.expected(o))
	// The copy may have changed between the two looks, but then so has the answer.
	return Testimony{False: contradicted && bytes.Equal(said, l.hashRemotely(ctx, o.Name))}, err
}

// hashRemotely returns nil if the store gave no answer. Rereading will tell why.
func (l *Link) hashRemotely(ctx context.Context, name string) Digest {
	digest, _ := result(ctx, l, call{slot: l.reads, optional: true}, func(ctx context.Context, tick store.Tick) (Digest, error) {
		return l.medium().(store.Hasher).Hash(ctx, l.storedName(name), tick)
	})
	return digest
}

// failures counts the hash calls in a row that failed on copies which were good.
type failures struct {
	mu    sync.Mutex
	count int
	last  time.Time
}

func (f *failures) note(failed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count, f.last = f.count+1, time.Now(); !failed {
		f.count = 0
	}
}

func (f *failures) allows() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count < maxHashFailures || time.Since(f.last) > retryFarSide
}
