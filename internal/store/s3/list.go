package s3

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/sleep"
	"github.com/gems-archive/gems/internal/store"
)

// pageRetries bounds the tries of one throttled page.
const pageRetries = 6

// List implements store.Store. Unlike other calls it waits out throttling itself
// once it has begun, since its caller could only start over.
func (s *Store) List(ctx context.Context, folder string, visit func(store.Object) error) error {
	var last string
	for retries := 0; ; retries++ {
		from := last
		err := s.listAfter(ctx, folder, &last, visit)
		if last != from {
			retries = 0
		}
		throttled, ok := errors.AsType[store.Throttled](err)
		if !ok || last == "" || retries == pageRetries {
			return err
		}
		if err := sleep.For(ctx, max(throttled.After, 100*time.Millisecond<<retries)); err != nil {
			return err
		}
	}
}

// listAfter lists the keys after last, and moves it along.
func (s *Store) listAfter(ctx context.Context, folder string, last *string, visit func(store.Object) error) error {
	options := minio.ListObjectsOptions{Prefix: s.prefix + folder, StartAfter: *last, Recursive: true, FetchOwner: new(false)}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if object.Err != nil {
			return s.explain(listing, folder, object.Err)
		}
		*last = object.Key
		// Web consoles make such keys to show a folder.
		isFolder := object.Size == 0 && strings.HasSuffix(object.Key, "/")
		if isFolder || !strings.HasPrefix(object.Key, options.Prefix) {
			continue
		}
		if err := visit(store.Object{Name: object.Key[len(s.prefix):], Size: object.Size, Modified: object.LastModified, Cold: isColdClass(object.StorageClass)}); err != nil {
			return err
		}
	}
	// The library ends a cancelled listing as if it were complete.
	return ctx.Err()
}
