package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/store"
)

// chunkSize keeps ticks frequent enough that a slow link does not look stalled.
const chunkSize = 256 << 10

// Put implements store.Store. The body's hash goes into the signed request, so
// the server checks the bytes and, on AWS and MinIO, the client hashes nothing.
func (s *Store) Put(ctx context.Context, name string, body store.Body) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	return s.explain(writing, name, s.withChecksums(func(checksums bool) error {
		// The option turns off only the chunk-by-chunk signature.
		options := minio.PutObjectOptions{DisableContentSha256: true, StorageClass: s.classOf(name)}
		hash := ""
		if !body.SHA256.IsZero() {
			if checksums {
				options.UserMetadata = map[string]string{checksumHeader: base64.StdEncoding.EncodeToString(body.SHA256[:])}
			}
			// Given both, a server hashes the bytes twice.
			if !checksums || !s.transport.checksChecksums.Load() {
				hash = body.SHA256.String()
			}
		}
		return s.upload(ctx, key, body, hash, options)
	}))
}

// classOf keeps all but data in the default class, since every command reads the rest.
func (s *Store) classOf(name string) string {
	if strings.HasPrefix(name, blob.Folder) {
		return s.class
	}
	return ""
}

func (s *Store) upload(ctx context.Context, key string, body store.Body, hash string, options minio.PutObjectOptions) error {
	var wireCheck string
	if !s.transport.checksSHA256.Load() {
		// SeaweedFS, for one, ignores the SHA-256 of an upload, but checks this.
		sum := md5.Sum(body.Data)
		wireCheck = base64.StdEncoding.EncodeToString(sum[:])
	}
	source := &upload{rest: body.Data, chunk: min(cmp.Or(body.Chunk, chunkSize), chunkSize), tick: until(ctx, body.Tick)}
	receipt, err := s.client.PutObject(ctx, s.bucket, key, source, int64(len(body.Data)), wireCheck, hash, options)
	if stop := source.detach(); stop != nil {
		return stop
	}
	if err == nil && receipt.ETag == "" {
		err = errNotS3
	}
	return err
}

// upload lends a body to the HTTP client, which may go on reading after the
// request has failed.
type upload struct {
	mu    sync.Mutex
	rest  []byte
	chunk int
	tick  store.Tick
	// announced is how much of rest has been ticked.
	announced int
	err       error
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.err == nil && u.announced == 0 && len(u.rest) > 0 {
		u.announced = min(u.chunk, len(u.rest))
		u.err = u.tick(u.announced)
	}
	if u.err != nil {
		return 0, u.err
	}
	if len(u.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, u.rest[:u.announced])
	u.rest, u.announced = u.rest[n:], u.announced-n
	return n, nil
}

// detach ends all use of the body, and returns the error of its tick, if any.
func (u *upload) detach() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	err := u.err
	if len(u.rest) > 0 {
		u.rest, u.err = nil, fs.ErrClosed
	}
	return err
}

// until returns a tick that also fails once ctx has ended.
func until(ctx context.Context, tick store.Tick) store.Tick {
	if tick == nil {
		tick = store.NoTick
	}
	return func(bytes int) error { return cmp.Or(tick(bytes), ctx.Err()) }
}
