package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/minio/minio-go/v7"

	"github.com/gems-archive/gems/internal/store"
)

var errWrongRange = errors.New("the server did not send the range that was asked for; check any proxy in front of it")

// Read implements store.Store.
func (s *Store) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (int, error) {
	if len(p) == 0 {
		_, err := s.Stat(ctx, name)
		return 0, err
	}
	body, size, err := s.open(ctx, name, offset, len(p))
	if err != nil {
		return 0, err
	}
	defer func() { _ = body.Close() }()
	done := 0
	for chunk := range slices.Chunk(p[:size], chunkSize) {
		if err := tick.Announce(ctx, len(chunk)); err != nil {
			return done, err
		}
		n, err := io.ReadFull(body, chunk)
		done += n
		if err != nil {
			// A server that meets a bad block in mid-body can only hang up. Unlike
			// a bad network, it fails again when asked for that byte alone.
			if cause := s.touch(ctx, name, offset+int64(done)); errors.Is(cause, store.ErrUnreadable) {
				return done, cause
			}
			return done, s.explain(reading, name, err)
		}
	}
	return done, nil
}

// open requests up to length bytes, and returns how many of them the object has.
func (s *Store) open(ctx context.Context, name string, offset int64, length int) (io.ReadCloser, int, error) {
	key, err := s.key(name)
	if err != nil {
		return nil, 0, err
	}
	var options minio.GetObjectOptions
	if offset < 0 || options.SetRange(offset, offset+int64(length)-1) != nil {
		return nil, 0, fmt.Errorf("read %q: offset %d is out of range", name, offset)
	}
	body, info, header, err := s.client.GetObject(ctx, s.bucket, key, options)
	if codeOf(err) == "InvalidRange" {
		return http.NoBody, 0, nil
	}
	if err != nil {
		return nil, 0, s.explain(reading, name, err)
	}
	first, last, total := int64(0), info.Size-1, info.Size
	if sent := header.Get("Content-Range"); sent != "" && info.Size != 0 {
		_, err = fmt.Sscanf(sent, "bytes %d-%d/%d", &first, &last, &total)
	}
	size := max(min(int64(length), total-offset), 0)
	if err != nil || total < 0 || size > 0 && (first != offset || last-first+1 < size) {
		_ = body.Close()
		return nil, 0, s.explain(reading, name, errWrongRange)
	}
	return body, int(size), nil
}

// touch asks for one byte, to learn whether and why that fails.
func (s *Store) touch(ctx context.Context, name string, offset int64) error {
	body, _, err := s.open(ctx, name, offset, 1)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if _, err = body.Read(make([]byte, 1)); errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w: the server breaks off at byte %d; check its disks", store.ErrUnreadable, offset)
	} else if errors.Is(err, io.EOF) {
		err = nil
	}
	return s.explain(reading, name, err)
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, name string) (store.Object, error) {
	key, err := s.key(name)
	if err != nil {
		return store.Object{}, err
	}
	var info minio.ObjectInfo
	head := func(checksums bool) (err error) {
		info, err = s.client.StatObject(ctx, s.bucket, key, minio.StatObjectOptions{Checksum: checksums})
		return err
	}
	if err = s.withChecksums(head); codeOf(err) != "" {
		// The answer to HEAD has no body, so a missing bucket looks like a missing
		// key, and a wrong clock like a denial. GET tells them apart.
		if cause := s.touch(ctx, name, 0); cause != nil && !errors.Is(cause, store.ErrCold) {
			return store.Object{}, cause
		}
		err = head(false)
	}
	if answer, _ := errors.AsType[minio.ErrorResponse](err); answer.StatusCode == http.StatusServiceUnavailable {
		// The GET got through, so the server is busy and not broken.
		err = store.Throttled{Said: "503 Service Unavailable"}
	}
	if err != nil {
		return store.Object{}, s.explain(reading, name, err)
	}
	return store.Object{Name: name, Size: info.Size, Modified: info.LastModified, Cold: isCold(info), SHA256: wholeSHA256(info.ChecksumSHA256)}, nil
}

func isColdClass(class string) bool { return class == "GLACIER" || class == "DEEP_ARCHIVE" }

// isCold reads the answer to a HEAD.
func isCold(info minio.ObjectInfo) bool {
	restored := info.Restore != nil && !info.Restore.OngoingRestore
	return !restored && (isColdClass(info.Metadata.Get("X-Amz-Storage-Class")) || info.Headers.Get("X-Amz-Archive-Status") != "")
}
