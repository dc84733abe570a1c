package sftp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/gems-archive/gems/internal/sshtest"
	"github.com/gems-archive/gems/internal/store"
	. "github.com/gems-archive/gems/internal/store/storetest"
)

const someName = "blobs/ab/object"

func TestMain(m *testing.M) {
	// The user's own keys and agent stay out of reach.
	if err := errors.Join(os.Setenv("HOME", os.DevNull), os.Unsetenv("SSH_AUTH_SOCK")); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m,
		// toxiproxy abandons the goroutines of a link that it has cut.
		goleak.IgnoreAnyFunction("github.com/Shopify/toxiproxy/v2.(*ToxicLink).read"),
		goleak.IgnoreAnyFunction("github.com/Shopify/toxiproxy/v2.(*ToxicLink).write"),
		goleak.IgnoreAnyFunction("github.com/Shopify/toxiproxy/v2/toxics.(*ToxicStub).Run"))
}

func optionsFor(t *testing.T, server *sshtest.Server) Options {
	return Options{
		User: server.User, Address: server.Address, Root: filepath.Join(t.TempDir(), "it's a", "$store"),
		IdentityFile: server.IdentityFile, KnownHosts: server.KnownHosts,
	}
}

func open(t *testing.T, o Options) *Store {
	t.Helper()
	s, err := New(o)
	Must(t, err)
	t.Cleanup(s.Close)
	return s
}

// adopted is a marked store on a new server.
func adopted(t *testing.T, options sshtest.Options) (*Store, *sshtest.Server) {
	t.Helper()
	server := sshtest.Require(t, options)
	o := optionsFor(t, server)
	o.RemoteHash = true
	s := open(t, o)
	Adopt(t, s)
	return s, server
}

// placed fixes whether a store's server counts as distant.
type placed struct {
	login
	far bool
}

func (p placed) distant() bool { return p.far }

func place(s *Store, far bool) *Store {
	dial := s.pool.dial
	s.pool.dial = func(ctx context.Context) (login, error) {
		l, err := dial(ctx)
		return placed{l, far}, err
	}
	return s
}

func TestConformance(t *testing.T) {
	for name, c := range map[string]struct {
		server       sshtest.Options
		far, command bool
	}{
		"Near":       {},
		"Distant":    {far: true},
		"Command":    {command: true},
		"OneSession": {far: true, server: sshtest.Options{SFTPOnly: true, Config: []string{"MaxSessions 1"}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := sshtest.Require(t, c.server)
			Conformance(t, func(t *testing.T) store.Store {
				o := optionsFor(t, server)
				if o.RemoteHash = !c.server.SFTPOnly; c.command {
					o.SSHCommand, o.IdentityFile, o.KnownHosts = server.Command(), "", ""
				}
				return place(open(t, o), c.far)
			})
		})
	}
}

func TestNetwork(t *testing.T) {
	for name, far := range map[string]bool{"Near": false, "Distant": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			Network(t, func(t *testing.T) (string, func(string) store.Store) {
				server := sshtest.Require(t, sshtest.Options{})
				return server.Address, func(proxy string) store.Store {
					Must(t, server.Trust(proxy))
					o := optionsFor(t, server)
					o.Address = proxy
					return place(open(t, o), far)
				}
			})
		})
	}
}

func TestBadOptions(t *testing.T) {
	for _, o := range []Options{
		{Root: "/a"}, {Address: "-oX", Root: "/a"}, {Address: "h", User: "a;b", Root: "/a"}, {Address: "h", Root: "a"},
		{Address: "h", Root: "/a\nb"}, {Address: "h", Root: "/a", SSHCommand: "ssh 'open"}, {Address: "h", Root: "/a", SSHCommand: "ssh; true"},
		{Address: "h", Root: "/a", SSHCommand: "ssh -o 'stricthostkeychecking no'"},
	} {
		if _, err := New(o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}

func TestRootInHome(t *testing.T) {
	server := sshtest.Require(t, sshtest.Options{})
	o := optionsFor(t, server)
	o.Root = "/~/lab/gems"
	Adopt(t, open(t, o))
	_, err := os.Stat(filepath.Join(server.Home, "lab/gems", store.MarkerName))
	Must(t, err)
}

func TestPurgedStoreIsNotRecreated(t *testing.T) {
	s, _ := adopted(t, sshtest.Options{})
	Put(t, s, someName, []byte("x"))
	Must(t, os.RemoveAll(s.path("blobs")))
	Must(t, os.RemoveAll(s.path("tmp")))
	Put(t, s, someName, []byte("x"))

	Must(t, os.Remove(s.path(store.MarkerName)))
	Fails(t, s.Put(t.Context(), "blobs/cd/new", Body(nil)), nil, "store init")
	Lists(t, s, "", someName)

	Must(t, os.RemoveAll(s.root))
	for _, name := range []string{someName, store.MarkerName, store.ProbeName} {
		Fails(t, s.Put(t.Context(), name, Body([]byte("x"))), nil)
	}
	Fails(t, TryList(t, s, "blobs/"), nil, "mounted")
	Fails(t, s.Delete(t.Context(), someName), nil, "mounted")
	if _, err := os.Stat(s.root); err == nil {
		t.Error("the root is back")
	}
}

func TestThingsInTheWay(t *testing.T) {
	s, _ := adopted(t, sshtest.Options{})
	Must(t, errors.Join(os.MkdirAll(s.path("folder/inner"), 0o700), os.Symlink(store.MarkerName, s.path("link")), syscall.Mkfifo(s.path("fifo"), 0o600)))
	// A server that opens the FIFO waits for a writer. The store must cope with that, so one comes only at the end.
	defer func() {
		writer, err := os.OpenFile(s.path("fifo"), os.O_RDWR, 0)
		Must(t, err)
		Must(t, writer.Close())
	}()
	for _, name := range []string{"folder", "link", "fifo"} {
		_, unhashed := s.Hash(t.Context(), name, store.NoTick)
		for _, err := range []error{unhashed, TryStat(t, s, name), TryRead(t, s, name)} {
			Fails(t, err, store.ErrUnreadable, "in its way")
		}
	}
	for _, name := range []string{"folder", store.MarkerName + "/below"} {
		Fails(t, s.Put(t.Context(), name, Body([]byte("x"))), store.ErrRefused)
	}
	Fails(t, s.Delete(t.Context(), "folder"), store.ErrRefused)
	Lists(t, s, "", store.MarkerName, "link", "fifo")
}

func TestLargeListing(t *testing.T) {
	s, _ := adopted(t, sshtest.Options{})
	var names []string
	for i := range 3000 {
		name := fmt.Sprintf("blobs/%d/%d", max(i-2700, 0), i)
		Must(t, errors.Join(os.MkdirAll(filepath.Dir(s.path(name)), 0o700), os.WriteFile(s.path(name), nil, 0o600)))
		names = append(names, name)
	}
	Lists(t, s, "blobs/", names...)
}

func TestManyCallsShareFewLogins(t *testing.T) {
	server := sshtest.Require(t, sshtest.Options{Config: []string{"MaxStartups 2", "MaxSessions 8"}})
	o := optionsFor(t, server)
	o.RemoteHash = true
	Adopt(t, open(t, o))
	s, data := open(t, o), Data(1<<20, 1)
	var group errgroup.Group
	for i := range 40 {
		group.Go(func() error {
			name := fmt.Sprint("blobs/ab/", i)
			if err := s.Put(t.Context(), name, Body(data)); err != nil {
				return err
			}
			_, err := s.Hash(t.Context(), name, store.NoTick)
			return err
		})
	}
	Must(t, group.Wait())
	if logins := server.Logged("Accepted publickey"); logins > 1+maxConnections {
		t.Errorf("%d logins", logins)
	}
}

func TestRedialsAfterSilence(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer func() { Must(t, silent.Close()) }()
	s, server := adopted(t, sshtest.Options{})
	dial, elsewhere := s.pool.dial, s.options
	elsewhere.host, elsewhere.port, _ = net.SplitHostPort(silent.Addr().String())
	s.Close()
	s.pool.dial = elsewhere.dial
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	Fails(t, s.Prepare(ctx), context.DeadlineExceeded)

	s.pool.mu.Lock()
	s.pool.dial = dial
	s.pool.mu.Unlock()
	server.Stop()
	first, second := TryStat(t, s, someName), TryStat(t, s, someName)
	Fails(t, first, nil, "server runs")
	Fails(t, second, nil, first.Error())
	Must(t, server.Restart())
	Fails(t, TryStat(t, s, someName), store.ErrNotFound)
}

func TestProbeLeavesNothingInAFolderThatIsNoStore(t *testing.T) {
	s := open(t, optionsFor(t, sshtest.Require(t, sshtest.Options{})))
	Must(t, s.Prepare(t.Context()))
	Put(t, s, store.ProbeName, []byte("x"))
	Must(t, s.Delete(t.Context(), store.ProbeName))
	Must(t, os.Remove(s.root))
}
