package s3

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/store"
)

// discardTimeout bounds the removal of a temporary object. gc removes what is left.
const discardTimeout = 5 * time.Second

// CanCopyFrom implements store.Copier.
func (s *Store) CanCopyFrom(source store.Store) bool {
	from, ok := source.(*Store)
	return ok && from.client.EndpointURL().String() == s.client.EndpointURL().String() && from.region == s.region && from.signer.same(s.signer)
}

// CopyFrom implements store.Copier. S3 cannot rename, so the bytes are copied to
// a temporary name, checked, and copied again.
func (s *Store) CopyFrom(ctx context.Context, source store.Store, c store.Copy) error {
	from := source.(*Store)
	key, err := s.key(c.Name)
	if err != nil {
		return err
	}
	if err := s.learnVersioning(ctx); err != nil {
		return err
	}
	if s.transport.versioned.Load() {
		return fmt.Errorf("%w: bucket %s keeps versions, and might have to keep a temporary object", store.ErrRefused, s.bucket)
	}
	if err := c.Tick.Announce(ctx, int(c.Size)); err != nil {
		return err
	}
	temporary := store.TempFolder + rand.Text() + store.TempSuffix
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
		defer cancel()
		_ = s.Delete(ctx, temporary)
	}()
	first, err := s.copyObject(ctx, minio.CopySrcOptions{Bucket: from.bucket, Object: from.prefix + c.Name}, s.prefix+temporary, "")
	if err != nil {
		return s.explain(copying, c.Name, err)
	}
	if err := s.checkCopy(ctx, c, temporary, first); err != nil {
		return err
	}
	if err := c.Tick.Announce(ctx, 0); err != nil {
		return err
	}
	second, err := s.copyObject(ctx, minio.CopySrcOptions{Bucket: s.bucket, Object: s.prefix + temporary}, key, s.classOf(c.Name))
	if err != nil || second.ETag == first.ETag {
		return s.explain(copying, c.Name, err)
	}
	// Under server-side encryption, equal bytes have different tags.
	return s.checkCopy(ctx, c, c.Name, second)
}

func (s *Store) copyObject(ctx context.Context, from minio.CopySrcOptions, key, class string) (minio.UploadInfo, error) {
	to := minio.CopyDestOptions{Bucket: s.bucket, Object: key}
	if s.transport.onAWS.Load() {
		to.ChecksumType = minio.ChecksumSHA256
	}
	if class != "" {
		to.ReplaceMetadata, to.UserMetadata = true, map[string]string{"X-Amz-Storage-Class": class}
	}
	receipt, err := s.client.Client.CopyObject(ctx, to, from)
	if err == nil && receipt.ETag == "" {
		err = errNotS3
	}
	return receipt, err
}

// checkCopy believes only AWS to hash the bytes that it copies. Another server
// may repeat the checksum that the source had when it was written.
func (s *Store) checkCopy(ctx context.Context, c store.Copy, name string, receipt minio.UploadInfo) error {
	switch sum := wholeSHA256(receipt.ChecksumSHA256); {
	case sum.IsZero() || c.SHA256.IsZero() || !s.transport.onAWS.Load():
		return c.Check(ctx, name)
	case sum != c.SHA256:
		return store.ErrDamaged
	}
	return nil
}
