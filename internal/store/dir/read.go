package dir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
)

// Read implements store.Store. It touches no byte of p past the object's end.
func (s *Store) Read(ctx context.Context, name string, offset int64, p []byte, tick store.Tick) (n int, err error) {
	if offset < 0 {
		return 0, fmt.Errorf("read %q: negative offset", name)
	}
	err = s.inspect(ctx, name, func(at *cursor, base string) error {
		// Without O_NONBLOCK, opening a FIFO would wait for a writer.
		file, err := openAt(at.folder(), base, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
		if err != nil {
			return err
		}
		defer release(file)
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return errNotAFile
		}
		wanted := max(min(int64(len(p)), info.Size()-offset), 0)
		if wanted == info.Size() {
			dropCache(file)
		}
		n, err = transfer{file: file, move: file.ReadAt, chunk: maxChunk, tick: tick}.run(ctx, p[:wanted], offset)
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	return n, err
}

// Stat implements store.Store.
func (s *Store) Stat(ctx context.Context, name string) (object store.Object, err error) {
	err = s.inspect(ctx, name, func(at *cursor, base string) error {
		info, err := statAt(at.folder(), base)
		if err != nil {
			return err
		}
		if !isFile(&info) {
			return errNotAFile
		}
		object = describe(name, &info)
		return nil
	})
	return object, err
}

// inspect calls look in the object's folder, and sorts the errors.
func (s *Store) inspect(ctx context.Context, name string, look func(at *cursor, base string) error) error {
	at, err := s.start(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", store.ErrNotFound, err)
	}
	if err != nil {
		return err
	}
	defer at.close()
	base, err := at.descend(name, false)
	if err == nil {
		err = look(at, base)
	}
	return s.readError(name, err)
}

func describe(name string, info *unix.Stat_t) store.Object {
	return store.Object{Name: name, Size: info.Size, Modified: time.Unix(info.Mtim.Unix())}
}
