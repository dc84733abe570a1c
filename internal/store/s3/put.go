package s3

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"strings"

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
	source := store.Lend(ctx, body.Data, min(cmp.Or(body.Chunk, chunkSize), chunkSize), body.Tick)
	receipt, err := s.client.PutObject(ctx, s.bucket, key, source, int64(len(body.Data)), wireCheck, hash, options)
	if stop := source.End(); stop != nil {
		return stop
	}
	if err == nil && receipt.ETag == "" {
		err = errNotS3
	}
	return err
}
