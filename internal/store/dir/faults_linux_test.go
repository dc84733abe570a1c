package dir

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/store"
	st "github.com/gems-archive/gems/internal/store/storetest"
)

// mounted returns a new file system that only the test's own thread sees. The
// thread stays locked, so it ends with the test and takes the mount with it.
func mounted(t *testing.T, kind, options string) string {
	runtime.LockOSThread()
	point := t.TempDir()
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	}
	if err == nil {
		err = unix.Mount(kind, point, kind, 0, options)
	}
	if err != nil {
		t.Skipf("this user cannot mount: %v", err)
	}
	t.Cleanup(func() { st.Must(t, unix.Unmount(point, 0)) })
	return point
}

// unprivileged makes file modes bind the test's thread, even as root.
func unprivileged(t *testing.T) {
	runtime.LockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	st.Must(t, unix.Capset(&header, &new([2]unix.CapUserData)[0]))
}

func chmod(t *testing.T, path string, mode os.FileMode) {
	st.Must(t, os.Chmod(path, mode))
	t.Cleanup(func() { st.Must(t, os.Chmod(path, 0o700)) })
}

func TestAFullDiskStillServesClaimsAndDeletes(t *testing.T) {
	s := adopted(t, mounted(t, "tmpfs", "size=2m"))
	st.Put(t, s, someBlob, st.Data(1<<20, 0))
	st.Fails(t, s.Put(t.Context(), "blobs/cd/large", st.Body(st.Data(3<<20, 1))), store.ErrNoRoom, "free some space")
	st.Lists(t, s, "", store.MarkerName, someBlob)

	var err error
	for i := 0; err == nil; i++ {
		err = s.Put(t.Context(), fmt.Sprint("blobs/ef/", i), st.Body(someData))
	}
	st.Fails(t, err, store.ErrNoRoom)
	if space, err := s.Space(t.Context()); err != nil || space.Device == 0 || space.Total != 2<<20 || space.Free != 0 {
		t.Fatalf("a full disk reports %+v (%v)", space, err)
	}
	st.Holds(t, s, someBlob, st.Data(1<<20, 0))
	st.Put(t, s, "claims/c", nil)
	st.Put(t, s, "claims/c", nil)
	st.Must(t, s.Delete(t.Context(), someBlob))
	st.Put(t, s, someBlob, someData)
}

func TestAReadOnlyDiskIsStillASource(t *testing.T) {
	s := adopted(t, mounted(t, "tmpfs", ""))
	st.Put(t, s, someBlob, someData)
	st.Must(t, unix.Mount("", s.root, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
	st.Fails(t, s.Put(t.Context(), "blobs/cd/new", st.Body(someData)), store.ErrNoRoom, "read-only")
	st.Fails(t, s.Delete(t.Context(), someBlob), store.ErrNoRoom)
	st.Holds(t, s, someBlob, someData)
}

func TestAFileSystemWithoutDirectIO(t *testing.T) {
	s, data := adopted(t, mounted(t, "ramfs", "")), st.Data(2<<20+5, 0)
	st.Put(t, s, someBlob, data)
	st.Holds(t, s, someBlob, data)
}

func TestRefusedDirectWritesFallBack(t *testing.T) {
	file, err := os.Create(t.TempDir() + "/file")
	st.Must(t, err)
	defer release(file)
	if setDirect(file, true) != nil {
		t.Skip("no direct I/O here")
	}
	refusals, data := 0, st.Data(2<<20, 0)
	move := func(p []byte, offset int64) (int, error) {
		if flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0); flags&unix.O_DIRECT != 0 {
			refusals++
			return 0, unix.EINVAL
		}
		return file.WriteAt(p, offset)
	}
	if _, err := (transfer{file: file, move: move, chunk: 1 << 20}).run(t.Context(), data, 0); err != nil || refusals != 1 {
		t.Fatalf("%v after %d refusals", err, refusals)
	}
	st.Holds(t, New(file.Name()+"/.."), "file", data)
}

func TestDeniedReadsAreNotAbsence(t *testing.T) {
	unprivileged(t)
	s := adopted(t, t.TempDir())
	st.Put(t, s, someBlob, someData)
	st.Put(t, s, "blobs/cd/hidden", someData)
	chmod(t, s.path(someBlob), 0)
	st.Fails(t, st.TryRead(t, s, someBlob), store.ErrUnreadable, "permission denied")
	for _, mode := range []os.FileMode{0, 0o400} {
		chmod(t, s.path("blobs/cd"), mode)
		st.Fails(t, st.TryStat(t, s, "blobs/cd/hidden"), store.ErrUnreadable)
		st.Fails(t, st.TryList(t, s, ""), nil, "blobs/cd")
		st.Fails(t, st.TryList(t, s, "blobs/"), nil, "blobs/cd")
	}
}

func TestForeignFilesAreListed(t *testing.T) {
	unprivileged(t)
	s := adopted(t, t.TempDir())
	st.Must(t, errors.Join(os.Mkdir(s.path("lost+found"), 0o700), os.WriteFile(s.path("caf\xe9\n"), someData, 0o600)))
	chmod(t, s.path("lost+found"), 0)
	st.Lists(t, s, "", store.MarkerName, "lost+found", "caf\xe9\n")
}

func TestDeniedWrites(t *testing.T) {
	unprivileged(t)
	s := adopted(t, t.TempDir())
	st.Put(t, s, someBlob, someData)
	chmod(t, s.path("blobs/ab"), 0o500)
	st.Fails(t, s.Put(t.Context(), someBlob, st.Body(someData)), store.ErrRefused)
	st.Fails(t, s.Delete(t.Context(), someBlob), store.ErrRefused)
	chmod(t, s.path("tmp"), 0o500)
	st.Fails(t, s.Put(t.Context(), "blobs/cd/new", st.Body(someData)), store.ErrNoRoom)
	st.Holds(t, s, someBlob, someData)
}
