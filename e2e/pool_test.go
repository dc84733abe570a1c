package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/chirptest"
)

// pool is a real Chirp catalog, which lists its servers as those of the pool "friends".
type pool struct {
	lab     *lab
	catalog *chirptest.Catalog
}

func (l *lab) pool() pool { return pool{l, chirptest.RequireCatalog(l)} }

// as is the pool's part of a configuration.
func (p pool) as(more string) string {
	return fmt.Sprintf("pools: [{name: friends, catalog: %q, owner: alice%s}]\n", p.catalog.Address, more)
}

func (p pool) serve(owner string) volunteer {
	return volunteer{chirptest.Require(p.lab, chirptest.Options{Catalog: p.catalog, Owner: owner})}
}

type volunteer struct{ *chirptest.Server }

func (v volunteer) name() string { return "friends/" + v.Address }

func (v volunteer) folder() string { return filepath.Join(v.Root, "gems") }

// seen copies what the server's owner can see into the lab, and returns its path there.
func (l *lab) seen(v volunteer) string {
	l.must(os.CopyFS(l.path(v.name()), os.DirFS(v.folder())))
	return v.name()
}

func (l *lab) hasStore(name string) bool {
	return slices.ContainsFunc(l.status().Stores, func(s client.StoreStatus) bool { return s.Name == name })
}

func TestVolunteersJoinVanishAndReturnUnderTheDaemon(t *testing.T) {
	l := emptyLab(t)
	friends := l.pool()
	first, stranger := friends.serve("alice"), friends.serve("mallory")
	l.configure(friends.as(", grace: 1ms")+`rules: [{name: shared, match: ["shared/**"], copies: 2, stores: [a, friends]}]`+"\n", "a", "b")
	l.run(0, "init").says(first.name()).omits(stranger.Address)
	l.serve()
	l.stock(5000, "shared/f", "private/f")
	l.heldBy("shared/f", "a", first.name())
	l.heldBy("private/f", "a", "b")
	seen := l.seen(first)
	l.expect(len(l.grep("shared/f", seen)) > 0, "the pool to have its rule's entry")
	l.noTrace("private/f", seen)

	second := friends.serve("alice")
	first.Kill()
	l.eventually("a new volunteer has taken over", func() bool { return slices.Contains(l.holders("shared/f"), second.name()) && l.healthy() })
	l.storeIs(first.name(), client.StoreUnreachable)

	l.must(os.RemoveAll(first.folder()))
	l.must(first.Restart())
	l.run(0, "init")
	l.storeIs(first.name(), client.StoreOK)
	l.run(0, "store drain "+second.name())
	l.run(0, "store forget "+second.name())
	l.run(0, "init")
	l.expect(!l.hasStore(second.name()), "a forgotten server to stay out", l.status())
	l.heldBy("shared/f", "a", first.name())
	l.sound()

	friends.catalog.Kill()
	l.stock(5000, "shared/g")
	l.run(0, "repair")
	l.run(0, "status").says("finds no new ones")
}

func TestEntriesOnlyInAPoolWaitForApprove(t *testing.T) {
	l := emptyLab(t)
	friends := l.pool()
	friends.serve("alice")
	friends.serve("alice")
	l.configure(friends.as("")+`rules: [{name: cheap, match: ["cheap/**"], copies: 2, stores: [friends], pool_only: true}]`+"\n", "a", "b")
	l.run(0, "init")
	l.stock(5000, "cheap/f", "dear/f")
	l.remove("gems.state")
	l.run(0, "recover").says("found only in a pool", "gemsctl approve")
	l.lists("ls", "dear")
	l.run(0, "gc")
	l.run(0, "approve").says("cheap/f")
	l.lists("ls", "dear")
	l.run(0, "approve --all")
	l.returns("cheap/f", "cheap/f")
	l.run(0, "status").omits("approve")
	l.sound()
}

func TestDaemonMovesCopiesOffScratchByTheAgeOfTheirFiles(t *testing.T) {
	const scratchStore = "scratch, purge_after: 60d"
	l := newLab(t, twoCopies, "a", scratchStore)
	l.stock(5000, "old")
	l.stock(5000, "young")
	then := time.Now().AddDate(0, 0, -45)
	l.must(os.Chtimes(l.path(l.copyOf("old", "scratch")), then, then))
	l.run(anyExit, "repair").says("scratch purges files after 60 days")

	l.configure(twoCopies, "a", scratchStore, "b")
	l.run(0, "init")
	l.serve()
	l.eventually("the old copy has moved", func() bool { return slices.Equal(l.holders("old"), []string{"a", "b"}) })
	l.heldBy("young", "a", "scratch")
}

func TestAnEmptyPoolIsNamedAndAVacatedAddressIsNot(t *testing.T) {
	l := emptyLab(t)
	friends := l.pool()
	l.configure(friends.as("")+sharedRule, "a", "b")
	l.run(0, "init")
	l.fill(kB, "f")
	l.run(3, "put f shared/f").says("pool friends has no members").omits("add a store")

	first := friends.serve("alice")
	l.run(0, "repair")
	first.Kill()
	second := friends.serve("alice")
	l.must(os.Rename(first.folder(), second.folder()))
	for range 2 {
		l.run(0, "init").says(second.name()).omits("cannot join")
	}
}
