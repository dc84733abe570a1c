package e2e

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestHiddenRecipesAreNeitherRunNorDenied(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	l.fill(100, "in")
	l.run(0, "put in bob/SECRET")
	l.run(0, "run --in bob/SECRET --out ann/out -- cp bob/SECRET ann/out")
	ann := l.serveRemotely().visitor("ann", "--rights write --run --path ann")
	ann.run(1, "recipe trial ann").says("may not", "outside your paths").omits("SECRET")
	ann.run(0, "recipe ls").says("ann/out", "outside your paths").omits("SECRET", "No file")
	ann.run(0, "lineage ann/out").says("outside your paths").omits("SECRET", "No recipe")
	ann.run(0, "run --out ann/empty -- touch ann/empty")
	ann.run(1, "recipe trial ann/empty").says("are empty")
}

func TestLogShowsOnlyWhatTouchedThePaths(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	s := l.serveRemotely()
	ann, bob := s.visitor("ann", "--rights write --path raw"), s.visitor("bob", "--rights write --path raw/bob")
	l.fill(100, "first/ann/f", "other")
	l.fill(200, "second/ann/f")
	ann.run(0, "put first raw")
	bob.run(0, "put other raw/bob/f")
	ann.run(0, "put --replace second/ann raw/ann")
	l.fill(300, "second/ann/f")
	ann.run(0, "put --replace second raw")
	bob.run(0, "log").says("token bob").omits("token ann")
	l.run(0, "log raw/bob/f").omits("token ann")
	l.fill(100, "third/bob/gift")
	ann.run(0, "put third raw")
	bob.run(0, "log").says("token ann")
}

func TestWritersStoreNoSetIDFiles(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	ann := l.serveRemotely().visitor("ann", "--rights write")
	l.fill(100, "tool")
	ann.run(0, "put tool held")
	l.must(os.Chmod(l.path("tool"), 0o755|os.ModeSetuid|os.ModeSetgid))
	l.run(0, "put tool admins")
	for path, want := range map[string]uint32{"held": 0o755, "new": 0o755, "admins": 0o6755} {
		ann.run(0, "put tool "+path)
		l.expect(l.file(path).Mode == want, "another mode for "+path, l.file(path).Mode)
	}
}

func TestOnlyAdminsSetTheRulesAside(t *testing.T) {
	l := newLab(t, listenOnLoopback+"rules: [{name: tmp, match: [tmp/**], copies: 1}, {name: rest, copies: 2}]\n", "a", "b", "c")
	ann := l.serveRemotely().visitor("ann", "--rights write")
	l.fill(100, "f")
	ann.run(0, "put f tmp/f")
	ann.run(0, "mv tmp/f raw/f")
	for _, line := range []string{"put f raw/f --copies 1", "put f raw/g --copies 1", "put f raw/g --copies 3"} {
		ann.run(1, line).says("may not", "--copies")
	}
	ann.run(1, "mv raw tmp").says("may not", "less safely")
	l.run(0, "mv raw tmp")
}

func TestTokenMistakesAreNamed(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback+"users: [{user: no-such-user, rights: read}, {user: 61001, rights: read}]\n", "a", "b")
	s := l.serveRemotely()
	l.run(anyExit, "doctor").says("no-such-user").omits(`"61001"`)
	l.run(2, "token add two --rights read --path a,b").says("repeat --path")
	ann := s.visitor("ann", "--rights write --run --path raw/ann --expires 2099-06-15")
	l.run(0, "log").says("write and run", "raw/ann", "until 2099-06")
	whole := ann.issued.Secret
	dot := strings.Index(whole, ".")
	for _, end := range []int{10, dot - 1, dot, dot + 1, len(whole) - 1} {
		l.write("cut.token", []byte(whole[:end]))
		l.run(anyExit, "ls --token-file cut.token --server "+s.url).says("cut short")
	}
}

func TestPortFollowsTheConfiguration(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	s := l.serveRemotely()
	ann := s.visitor("ann", "--rights read")
	l.configure(twoCopies, "a", "b")
	s.daemon.signal(syscall.SIGHUP)
	l.eventually("the port closes", func() bool { return strings.Contains(s.daemon.text(), "closed the port") })
	ann.run(1, "ls").says("refused")

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	l.must(err)
	l.configure(twoCopies+"listen: "+taken.Addr().String()+"\n", "a", "b")
	l.eventually("status tells of the port", func() bool {
		return strings.Contains(strings.Join(ask[client.Status](l, anyExit, "status").Notes, " "), "free the port")
	})
	l.run(anyExit, "doctor").says("free the port")
	l.must(taken.Close())
	l.eventually("the port opens", func() bool { return strings.Contains(s.daemon.text(), "opened the port") })
	ann.run(0, "ls --server "+taken.Addr().String())
}

func TestCallAfterAnOfferOutlivesARestart(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	s := l.serveRemotely()
	remote := s.visitor("ann", "--rights write").dial()
	_, err := remote.Offer(t.Context(), client.OfferRequest{})
	l.must(err)
	s.daemon.signal(syscall.SIGTERM).exits(0)
	l.configure(twoCopies+"listen: "+strings.TrimPrefix(s.url, "https://")+"\n", "a", "b")
	l.serve()
	_, err = remote.Status(t.Context())
	l.must(err)
}
