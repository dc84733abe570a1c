package dir

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
)

const someBlob = "blobs/ab/object"

var someData = []byte("some data")

func adopted(t testing.TB, root string) *Store {
	s := New(root)
	st.Adopt(t, s)
	return s
}

func (s *Store) path(name string) string { return filepath.Join(s.root, name) }

func TestConformance(t *testing.T) {
	st.Conformance(t, func(t *testing.T) store.Store { return New(filepath.Join(t.TempDir(), "new", "root")) })
}

func TestNothingIsWrittenToAnEmptyMountPoint(t *testing.T) {
	s := New(t.TempDir())
	st.Fails(t, s.Put(t.Context(), someBlob, st.Body(someData)), nil, "marker", "mount")
	st.Fails(t, s.Put(t.Context(), "claims/c", st.Body(nil)), nil, "marker")
	st.Fails(t, st.TryRead(t, s, store.MarkerName), store.ErrNotFound)
	if left, err := os.ReadDir(s.root); err != nil || len(left) > 0 {
		t.Fatalf("the mount point holds %v (%v)", left, err)
	}
	st.Put(t, s, store.ProbeName, someData)
}

func TestOnlyPrepareCreatesTheRoot(t *testing.T) {
	s := New(filepath.Join(t.TempDir(), "gone"))
	st.Fails(t, s.Put(t.Context(), store.MarkerName, st.Body(someData)), nil, "mounted")
	st.Fails(t, s.Delete(t.Context(), someBlob), nil, "mounted")
	st.Fails(t, st.TryList(t, s, "blobs/"), nil, "mounted")
	st.Fails(t, st.TryRead(t, s, store.MarkerName), store.ErrNotFound)
	_, err := os.Stat(s.root)
	st.Fails(t, err, fs.ErrNotExist)
}

func TestRemovedFoldersAreMadeAgain(t *testing.T) {
	s := adopted(t, t.TempDir())
	st.Put(t, s, someBlob, someData)
	st.Must(t, os.RemoveAll(s.path("blobs")))
	st.Must(t, os.RemoveAll(s.path("tmp")))
	st.Put(t, s, someBlob, someData)
	st.Holds(t, s, someBlob, someData)
}

func TestOthersGetNoAccess(t *testing.T) {
	defer unix.Umask(unix.Umask(0))
	s := adopted(t, filepath.Join(t.TempDir(), "root"))
	st.Put(t, s, someBlob, someData)
	for name, want := range map[string]fs.FileMode{"": 0o750, "blobs/ab": 0o750, someBlob: 0o640} {
		info, err := os.Stat(s.path(name))
		st.Must(t, err)
		if info.Mode().Perm() != want {
			t.Errorf("%q has mode %v, want %v", name, info.Mode(), want)
		}
	}
}

func TestLinksAndSpecialFilesAreNotFollowed(t *testing.T) {
	s, outside := adopted(t, t.TempDir()), adopted(t, t.TempDir())
	st.Put(t, outside, "file", someData)
	st.Must(t, os.MkdirAll(s.path("blobs/folder"), 0o750))
	st.Must(t, unix.Mkfifo(s.path("blobs/fifo"), 0o640))
	st.Must(t, os.Symlink(outside.path("file"), s.path("blobs/link")))
	st.Must(t, os.Symlink(outside.root, s.path("blobs/out")))

	for _, name := range []string{"blobs/folder", "blobs/fifo", "blobs/link", "blobs/out/file"} {
		st.Fails(t, st.TryRead(t, s, name), store.ErrUnreadable)
		st.Fails(t, st.TryStat(t, s, name), store.ErrUnreadable)
	}
	st.Lists(t, s, "blobs/", "blobs/fifo", "blobs/link", "blobs/out")
	st.Fails(t, st.TryList(t, s, "blobs/out/"), nil)
	for _, data := range [][]byte{nil, []byte("new")} {
		for _, name := range []string{"blobs/folder", "blobs/out/file"} {
			st.Fails(t, s.Put(t.Context(), name, st.Body(data)), store.ErrRefused)
			st.Fails(t, s.Delete(t.Context(), name), store.ErrRefused)
		}
		for _, name := range []string{"blobs/fifo", "blobs/link"} {
			st.Put(t, s, name, data)
			st.Holds(t, s, name, data)
		}
	}
	st.Holds(t, outside, "file", someData)
	st.Lists(t, s, store.TempFolder)
}

func TestFaultsOfOneFileAreToldFromThoseOfTheMount(t *testing.T) {
	s := New("/store")
	st.Fails(t, s.readError(someBlob, unix.EIO), store.ErrUnreadable, "check the disk")
	st.Fails(t, s.readError(someBlob, unix.ESTALE), nil, "mount")
	st.Fails(t, s.writeError("write", someBlob, unix.EDQUOT), store.ErrNoRoom, "quota")
	st.Fails(t, s.writeError("write", someBlob, unix.EIO), nil, "check the disk")
}

func BenchmarkLargeObject(b *testing.B) {
	s, body := adopted(b, b.TempDir()), st.Body(st.Data(16<<20, 0))
	b.Run("Put", func(b *testing.B) {
		b.SetBytes(int64(len(body.Data)))
		for b.Loop() {
			st.Must(b, s.Put(b.Context(), someBlob, body))
		}
	})
	b.Run("Read", func(b *testing.B) {
		st.Must(b, s.Put(b.Context(), someBlob, body))
		b.SetBytes(int64(len(body.Data)))
		for b.Loop() {
			_, err := s.Read(b.Context(), someBlob, 0, body.Data, store.NoTick)
			st.Must(b, err)
		}
	})
}
