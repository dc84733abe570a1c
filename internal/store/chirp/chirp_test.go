package chirp_test

import (
	"context"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/chirptest"
	"github.com/gems-archive/gems/internal/store"
	"github.com/gems-archive/gems/internal/store/chirp"
	"github.com/gems-archive/gems/internal/store/storetest"
)

const (
	root     = "/lab/gems"
	someName = "blobs/ab/object"
	readOnly = "address:127.0.0.1 rl\n"
)

func open(t *testing.T, address, auth string) *chirp.Store {
	t.Helper()
	return openAt(t, chirp.Options{Address: address, Root: root, Auth: auth})
}

func openAt(t *testing.T, o chirp.Options) *chirp.Store {
	t.Helper()
	o.RemoteHash = true
	s, err := chirp.New(o)
	storetest.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

// site is a marked store that holds someName, with its server.
type site struct {
	*chirp.Store
	server *chirptest.Server
}

func newSite(t *testing.T) site { return siteWith(t, chirptest.Options{}) }

func siteWith(t *testing.T, o chirptest.Options) site {
	server := chirptest.Require(t, o)
	s := site{open(t, server.Address, ""), server}
	storetest.Adopt(t, s)
	storetest.Put(t, s, someName, []byte("kept"))
	return s
}

func (s site) onDisk(name string) string { return filepath.Join(s.server.Root, root, name) }

func (s site) setACL(t *testing.T, folder, acl string) {
	storetest.Must(t, os.WriteFile(s.onDisk(folder+"/.__acl"), []byte(acl), 0o644))
}

func (s site) tryPut(t *testing.T, name string, size int) error {
	return s.Put(t.Context(), name, storetest.Body(storetest.Data(size, 1)))
}

func TestConformance(t *testing.T) {
	storetest.Conformance(t, func(t *testing.T) store.Store {
		return openAt(t, chirp.Options{Address: chirptest.Require(t, chirptest.Options{}).Address, Root: "/lab 50%/gems"})
	})
}

// A server with a quota numbers descriptors differently.
func TestServerWithAQuota(t *testing.T) {
	s := siteWith(t, chirptest.Options{Quota: 1 << 30})
	s.Close() // the next login finds the folder there
	for _, size := range []int{0, 1, 4 << 20} {
		_, err := s.Space(t.Context())
		storetest.Must(t, err)
		data := storetest.Data(size, 3)
		storetest.Put(t, s, "blobs/cd/new", data)
		storetest.Holds(t, s, "blobs/cd/new", data)
		storetest.Must(t, s.Delete(t.Context(), "blobs/cd/new"))
		storetest.Fails(t, storetest.TryRead(t, s, "blobs/cd/new"), store.ErrNotFound)
	}
	storetest.Must(t, os.RemoveAll(s.onDisk("tmp")))
	storetest.Put(t, s, someName, []byte("again"))
	storetest.Lists(t, s, "", store.MarkerName, someName)
}

func TestNetworkFaults(t *testing.T) {
	storetest.Network(t, func(t *testing.T) (string, func(string) store.Store) {
		return chirptest.Require(t, chirptest.Options{}).Address, func(proxy string) store.Store { return open(t, proxy, "") }
	})
}

func TestCopying(t *testing.T) {
	start := func() store.Store { return open(t, chirptest.Require(t, chirptest.Options{}).Address, "") }
	storetest.Copying(t, start(), start())
}

func TestCopyThatTheTargetDeniesToTheSourceLeavesNothing(t *testing.T) {
	source := newSite(t)
	// The source logs in by address, and we by unix.
	server := chirptest.Require(t, chirptest.Options{Auth: []string{"unix", "address"}, ACL: "unix:" + userName(t) + " rwlda\n" + readOnly})
	target := open(t, server.Address, "unix")
	storetest.Adopt(t, target)
	err := target.CopyFrom(t.Context(), source.Store, store.Copy{Name: someName, Size: 4, Check: func(context.Context, string) error { return nil }})
	storetest.Fails(t, err, store.ErrRefused, "denied", "rights")
	storetest.Lists(t, target, "", store.MarkerName)
}

func TestRoutesThatWouldGoAstrayAreNotOffered(t *testing.T) {
	here, elsewhere := open(t, "127.0.0.1", ""), open(t, "ws7.invalid", "")
	spaced := openAt(t, chirp.Options{Address: "ws7.invalid", Root: "/a b"})
	if here.CanCopyFrom(elsewhere) || spaced.CanCopyFrom(here) || !elsewhere.CanCopyFrom(here) {
		t.Fatal("the wrong routes are offered")
	}
}

func userName(t *testing.T) string {
	me, err := user.Current()
	if err != nil {
		t.Skip("unix logins need a user with a name:", err)
	}
	return me.Username
}

func TestLogins(t *testing.T) {
	for method, subject := range map[string]string{"address": "127.0.0.1", "hostname": "*", "unix": userName(t)} {
		t.Run(method, func(t *testing.T) {
			server := chirptest.Require(t, chirptest.Options{Auth: []string{method}, ACL: method + ":" + subject + " rwlda"})
			storetest.Adopt(t, open(t, server.Address, "address, hostname,unix"))
			if method == "unix" {
				storetest.Fails(t, storetest.TryRead(t, open(t, server.Address, ""), someName), nil, "refused the login", "set auth")
			}
		})
	}
}

func TestObjectsOfSeveralRequests(t *testing.T) {
	s := newSite(t)
	for _, size := range []int{16 << 20, 32<<20 + 1} {
		data := storetest.Data(size, 2)
		storetest.Put(t, s, someName, data)
		storetest.Holds(t, s, someName, data)
	}
}

func TestRestartedServerCostsNoCall(t *testing.T) {
	s := newSite(t)
	storetest.Must(t, s.server.Restart())
	storetest.Put(t, s, someName, []byte("new"))
	storetest.Holds(t, s, someName, []byte("new"))
	storetest.Must(t, s.server.Restart())
	storetest.Holds(t, s, someName, []byte("new"))
	s.server.Kill()
	storetest.Fails(t, storetest.TryRead(t, s, someName), nil, "chirp_server")
}

func TestFoldersAreMadeAgainButNeverTheRoot(t *testing.T) {
	s := newSite(t)
	for i, name := range []string{someName, "blobs/cd/other"} {
		storetest.Must(t, os.RemoveAll(s.onDisk("blobs")))
		storetest.Must(t, os.RemoveAll(s.onDisk("tmp")))
		storetest.Must(t, s.tryPut(t, name, 1+i<<22))
		storetest.Lists(t, s, "", store.MarkerName, name)
	}

	storetest.Must(t, os.Remove(s.onDisk(store.MarkerName)))
	for _, size := range []int{0, 1, 4 << 20} {
		storetest.Fails(t, s.tryPut(t, someName, size), nil, "marker")
	}
	storetest.Lists(t, s, "", "blobs/cd/other")

	storetest.Must(t, os.RemoveAll(s.onDisk("")))
	for _, name := range []string{someName, store.MarkerName, store.ProbeName} {
		storetest.Fails(t, s.tryPut(t, name, 1), nil)
	}
	storetest.Fails(t, storetest.TryList(t, s, "blobs/"), nil)
	if _, err := os.Stat(s.onDisk("")); err == nil {
		t.Fatal("the root was made again")
	}
}

func TestFullServerIsStillASourceAndCanBeFreed(t *testing.T) {
	s := siteWith(t, chirptest.Options{Quota: 200 << 10})
	for _, size := range []int{1 << 20, 4 << 20} {
		storetest.Fails(t, s.tryPut(t, "blobs/cd/big", size), store.ErrNoRoom)
	}
	storetest.Lists(t, s, "", store.MarkerName, someName)
	if space, err := s.Space(t.Context()); err != nil || space.Total != 200<<10 {
		t.Fatalf("the quota shows as %+v, %v", space, err)
	}
	storetest.Must(t, s.tryPut(t, "claims/mine", 0))
	storetest.Holds(t, s, someName, []byte("kept"))
	storetest.Must(t, s.Delete(t.Context(), someName))
}

func TestDenialsAreNeverLosses(t *testing.T) {
	s := newSite(t)
	s.setACL(t, "blobs/ab", readOnly)
	storetest.Fails(t, s.tryPut(t, someName, 1), store.ErrRefused, "address:127.0.0.1")
	s.setACL(t, "tmp", readOnly)
	storetest.Fails(t, s.tryPut(t, someName, 1), store.ErrNoRoom)
	storetest.Fails(t, s.tryPut(t, someName, 4<<20), store.ErrNoRoom)
	storetest.Lists(t, s, "", store.MarkerName, someName)

	unreadable := func() {
		t.Helper()
		_, err := s.Hash(t.Context(), someName, store.NoTick)
		for _, err := range []error{err, storetest.TryRead(t, s, someName), storetest.TryStat(t, s, someName)} {
			storetest.Fails(t, err, store.ErrUnreadable, "setacl")
		}
		storetest.Fails(t, storetest.TryList(t, s, "blobs/"), nil, "setacl")
	}
	s.setACL(t, "blobs/ab", "")
	unreadable()
	storetest.Must(t, os.Remove(s.onDisk("blobs/ab/.__acl")))
	unreadable()
}

func TestOtherPeoplesFilesAreListed(t *testing.T) {
	s := newSite(t)
	storetest.Must(t, os.WriteFile(s.onDisk("two\nlines"), nil, 0o644))
	storetest.Must(t, os.Symlink("blobs", s.onDisk("link")))
	storetest.Must(t, os.Mkdir(s.onDisk("private"), 0o755))
	storetest.Lists(t, s, "", store.MarkerName, someName, "two\nlines", "link", "private")
	storetest.Fails(t, storetest.TryRead(t, s, "blobs/ab"), store.ErrUnreadable)

	// Its first line is the empty one that ends a listing.
	storetest.Must(t, os.WriteFile(s.onDisk("blobs/ab/\n-3"), nil, 0o644))
	storetest.Fails(t, storetest.TryList(t, s, "blobs/"), nil)
	for range 3 {
		storetest.Must(t, storetest.TryStat(t, s, someName))
	}
}

func TestUnusableNamesAndOptionsAreRefused(t *testing.T) {
	s := open(t, "127.0.0.1", "")
	for _, name := range []string{"a\nb", "blobs/.__acl", strings.Repeat("é", 200)} {
		storetest.Fails(t, s.Delete(t.Context(), name), store.ErrRefused)
	}
	for _, o := range []chirp.Options{{}, {Address: "a b"}, {Address: "a:0"}, {Address: "a", Auth: "kerberos"}, {Address: "a", Root: "/.__x"}} {
		if _, err := chirp.New(o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}
