//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/blob"
)

// place is a store as the harness and the floor see it, with no tool between.
// Folders are "" or end in a slash.
type place interface {
	// empty leaves the place existing, with nothing in it.
	empty(ctx context.Context) error
	// list gives the size of each object under folder.
	list(ctx context.Context, folder string) (map[string]int64, error)
	// remove deletes the objects under folder.
	remove(ctx context.Context, folder string) error
	// read fills p from the start of an object.
	read(ctx context.Context, name string, p []byte) error
	write(ctx context.Context, name string, p []byte) error
}

func sum(sizes map[string]int64) (total int64) {
	for _, size := range sizes {
		total += size
	}
	return total
}

// directory is a place on the local disk.
type directory string

func (d directory) path(name string) string { return filepath.Join(string(d), name) }

func (d directory) empty(context.Context) error { return emptyFolder(string(d)) }

func emptyFolder(path string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.MkdirAll(path, 0o700)
}

func (d directory) list(_ context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	return sizes, filepath.WalkDir(d.path(folder), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			sizes[path[len(d)+1:]] = info.Size()
		}
		return err
	})
}

func (d directory) remove(_ context.Context, folder string) error {
	return emptyFolder(d.path(folder))
}

func (d directory) read(_ context.Context, name string, p []byte) error {
	return readRange(d.path(name), 0, p)
}

func (d directory) write(_ context.Context, name string, p []byte) error {
	return writeRange(d.path(name), 0, p)
}

// openFor uses direct I/O for ranges that are large and aligned.
func openFor(path string, flag int, offset int64, p []byte) (*os.File, error) {
	if len(p) >= mib && len(p)%pageSize == 0 && offset%pageSize == 0 && blob.Aligned(p) {
		return openDirect(path, flag)
	}
	// Without O_NONBLOCK, package os spends four more system calls on each file.
	return os.OpenFile(path, flag|syscall.O_NONBLOCK, 0o644)
}

func readRange(path string, offset int64, p []byte) error {
	f, err := openFor(path, os.O_RDONLY, offset, p)
	if err != nil {
		return err
	}
	_, err = f.ReadAt(p, offset)
	return errors.Join(err, f.Close())
}

func writeRange(path string, offset int64, p []byte) error {
	f, err := openFor(path, os.O_WRONLY|os.O_CREATE, offset, p)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(p, offset)
	return errors.Join(err, f.Close())
}

// bucket is a place on a MinIO server.
type bucket struct {
	*server
	name string
}

func (b bucket) empty(ctx context.Context) error {
	err := b.client.RemoveBucketWithOptions(ctx, b.name, minio.RemoveBucketOptions{ForceDelete: true})
	if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchBucket {
		return err
	}
	b.purgeTrash()
	return b.client.MakeBucket(ctx, b.name, minio.MakeBucketOptions{})
}

func (b bucket) objects(ctx context.Context, folder string) <-chan minio.ObjectInfo {
	return b.client.ListObjects(ctx, b.name, minio.ListObjectsOptions{Prefix: folder, Recursive: true})
}

func (b bucket) list(ctx context.Context, folder string) (sizes map[string]int64, err error) {
	sizes = map[string]int64{}
	for object := range b.objects(ctx, folder) {
		sizes[object.Key] = object.Size
		err = cmp.Or(err, object.Err)
	}
	return sizes, err
}

func (b bucket) remove(ctx context.Context, folder string) (err error) {
	for failure := range b.client.RemoveObjects(ctx, b.name, b.objects(ctx, folder), minio.RemoveObjectsOptions{}) {
		err = cmp.Or(err, failure.Err)
	}
	b.purgeTrash()
	return err
}

func (b bucket) read(ctx context.Context, name string, p []byte) error {
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, name, minio.GetObjectOptions{})
	if err != nil {
		return err
	}
	_, err = io.ReadFull(body, p)
	return errors.Join(err, body.Close())
}

func (b bucket) write(ctx context.Context, name string, p []byte) error {
	_, err := b.client.PutObject(ctx, b.name, name, bytes.NewReader(p), int64(len(p)),
		minio.PutObjectOptions{DisableMultipart: true, DisableContentSha256: true})
	return err
}
