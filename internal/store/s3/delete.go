package s3

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/store"
)

// neverWritten is the name on which Advice tries out its right to delete versions.
const neverWritten = store.ProbeName + "-versions"

// Delete implements store.Store. Where versions may not be deleted it fails
// with store.ErrRefused, unless the object is empty or the probe: those hold no
// space worth freeing, and are hidden instead.
func (s *Store) Delete(ctx context.Context, name string) error {
	key, err := s.key(name)
	if err != nil {
		return err
	}
	if err := s.learnVersioning(ctx); err != nil {
		return err
	}
	if !s.transport.versioned.Load() {
		// If versioning was turned on since, this call's answer gives it away.
		if err := s.remove(ctx, key, ""); err != nil || !s.transport.versioned.Load() {
			return s.explain(deleting, name, err)
		}
	}
	err = s.explain(purging, name, s.purge(ctx, key))
	if !errors.Is(err, store.ErrRefused) {
		return err
	}
	if name != store.ProbeName {
		if object, statErr := s.Stat(ctx, name); statErr != nil || object.Size > 0 {
			return err
		}
	}
	return s.explain(deleting, name, s.remove(ctx, key, ""))
}

func (s *Store) remove(ctx context.Context, key, version string) error {
	err := s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{VersionID: version})
	if isMissing(err) {
		return nil
	}
	return err
}

// purge removes the oldest version first, so that an interruption never brings
// old bytes back under the name.
func (s *Store) purge(ctx context.Context, key string) error {
	var versions []minio.ObjectInfo
	options := minio.ListObjectsOptions{Prefix: key, Recursive: true, WithVersions: true}
	for version := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if version.Err != nil {
			return version.Err
		}
		if version.Key == key {
			versions = append(versions, version)
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	slices.Reverse(versions)
	slices.SortStableFunc(versions, func(a, b minio.ObjectInfo) int { return a.LastModified.Compare(b.LastModified) })
	for _, version := range versions {
		if err := s.remove(ctx, key, version.VersionID); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) learnVersioning(ctx context.Context) error {
	if s.askedVersioning.Load() {
		return nil
	}
	return s.askVersioning(ctx)
}

// askVersioning counts suspended versioning too, as its old versions remain.
func (s *Store) askVersioning(ctx context.Context) error {
	versioning, err := s.client.GetBucketVersioning(ctx, s.bucket)
	if err != nil && !isWithheld(err) {
		return s.explain(inspecting, "", err)
	}
	if versioning.Status != "" {
		s.transport.versioned.Store(true)
	}
	s.askedVersioning.Store(true)
	return nil
}

// Advice implements store.Advisor.
func (s *Store) Advice(ctx context.Context) ([]string, error) {
	if err := s.askVersioning(ctx); err != nil || !s.transport.versioned.Load() {
		return nil, err
	}
	var advice []string
	err := s.purge(ctx, s.prefix+neverWritten)
	if err == nil {
		err = s.remove(ctx, s.prefix+neverWritten, "null")
	}
	if isWithheld(err) {
		advice = append(advice, fmt.Sprintf("Bucket %s keeps old versions that this key may not delete, so deleting frees no space; %s.", s.bucket, allowVersions))
	} else if err != nil {
		return nil, s.explain(inspecting, "", err)
	}

	_, retention, _, _, err := s.client.GetObjectLockConfig(ctx, s.bucket)
	if err != nil && !isWithheld(err) && codeOf(err) != "ObjectLockConfigurationNotFoundError" {
		return nil, s.explain(inspecting, "", err)
	}
	if retention != nil && retention.IsValid() {
		advice = append(advice, fmt.Sprintf("Bucket %s has object lock, so nothing can be deleted until its retention ends; remove the bucket's default retention or use another bucket.", s.bucket))
	} else if s.metLock.Swap(false) {
		advice = append(advice, fmt.Sprintf("Bucket %s has objects under object lock, which gc leaves until their retention ends; lift the lock to free their space sooner.", s.bucket))
	}
	return advice, nil
}
