package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
)

const sharedRule = `rules: [{name: shared, match: ["shared/**"], copies: 2, stores: [a, friends]}]` + "\n"

func (v volunteer) isMarked() bool {
	_, err := os.Stat(v.folder() + "/gems-store.json")
	return err == nil
}

func TestAPoolKeepsOneKeyEvenWithNoMemberToShowIt(t *testing.T) {
	l := emptyLab(t)
	friends := l.pool()
	first := friends.serve("alice")
	l.makeKey("key")
	key, good := l.read("key"), friends.as(encrypted)+sharedRule
	l.configure(good, "a", "b")
	l.run(0, "init")
	l.stock(kB, "shared/f")
	l.must(os.RemoveAll(first.folder()))
	second := friends.serve("alice")
	l.remove("gems.state")
	l.run(anyExit, "recover")
	for reason, spoil := range map[string]func(){
		"is not the key":    func() { l.makeKey("key") },
		"is missing":        func() { l.remove("key") },
		"no longer says so": func() { l.configure(friends.as("")+sharedRule, "a", "b") },
	} {
		spoil()
		l.run(0, "init").says("Pool friends cannot be used", reason)
		l.run(3, "status").says("Pool friends cannot be used", reason)
		l.run(1, "doctor").says("fault (keys): friends", reason)
		l.run(1, "store init "+second.name()).says(reason)
		l.run(3, "repair")
		l.expect(!first.isMarked() && !second.isMarked() && !l.exists("key.unsaved"), "nothing to be marked, and no new key", reason)
		l.write("key", key)
		l.configure(good, "a", "b")
	}
	l.run(0, "init")
	l.run(0, "repair")
	l.sound()

	// A marker that its owner has made plain invites nothing.
	for _, v := range []volunteer{first, second} {
		text, err := os.ReadFile(v.folder() + "/gems-store.json")
		l.must(err)
		l.must(os.WriteFile(v.folder()+"/gems-store.json", []byte(strings.Replace(string(text), "encrypted", "plain", 1)), 0o600))
	}
	l.configure(friends.as("")+sharedRule, "a", "b")
	l.run(3, "repair --now")
	l.noTrace("shared/f", l.seen(first), l.seen(second))
}

func TestAPoolChangesItsEncodingUnderANewName(t *testing.T) {
	l := emptyLab(t)
	friends := l.pool()
	first := friends.serve("alice")
	l.configure(friends.as("")+sharedRule, "a", "b")
	l.run(0, "init")
	l.run(0, "doctor").says("friends: it is not encrypted")
	l.stock(kB, "shared/f")
	l.makeKey("key")
	l.configure(friends.as(encrypted)+sharedRule, "a", "b")
	l.run(0, "init").says("begun without encryption", "another name and path")

	second := friends.serve("bob")
	both := strings.Replace(friends.as(""), "}]", "}, {name: safe, path: /safe, catalog: '"+friends.catalog.Address+"'"+encrypted+"}]", 1)
	l.configure(both+strings.Replace(sharedRule, "friends", "friends, safe", 1), "a", "b")
	l.run(0, "init")
	l.run(0, "store drain "+first.name())
	l.run(0, "store forget "+first.name())
	l.run(0, "init").says("safe/" + first.Address)
	l.heldBy("shared/f", "a", "safe/"+second.Address)
}

func TestNoBlankStoreIsMarkedWithAKeyThatIsKnownToBeWrong(t *testing.T) {
	l := encryptedLab(t, twoCopies, "a", "x"+encrypted)
	l.stock(kB, "f")
	key := l.read("key")
	l.remove("x", "gems.state")
	l.run(anyExit, "recover")
	l.configure(twoCopies, "a", "x")
	l.run(1, "store init x").says("no longer says so")
	l.makeKey("key")
	l.configure(twoCopies, "a", "x"+encrypted, "y"+encrypted)
	l.run(1, "store init x").says("is not the key", "store forget x")
	l.run(1, "init").says("is not the key that x was encrypted with")
	l.expect(len(l.files("x", "y")) == 0, "no marker", l.files("x", "y"))

	l.write("key", key)
	l.run(0, "store init x")
	l.remove("x")
	l.makeKey("key")
	l.run(0, "store forget x")
	l.run(0, "init")
	l.storeIs("x", client.StoreOK)
}

func TestRecoveryFromAPoolAloneNamesThePoolAndItsKey(t *testing.T) {
	l := emptyLab(t)
	friends := l.pool()
	friends.serve("alice")
	l.makeKey("key")
	l.configure(friends.as(encrypted)+sharedRule, "a", "b")
	l.run(0, "init")
	l.stock(kB, "shared/f")
	key := l.read("key")
	l.remove("a", "b", "gems.state", "key")
	for _, reason := range []string{"is missing", "is not the key"} {
		l.run(1, "doctor").says("pool friends holds an archive", reason)
		l.run(2, "init").says("pool friends holds an archive", reason)
		l.run(1, "recover").says("pool friends", reason)
		l.expect(!l.exists("key.unsaved"), "no new key")
		l.makeKey("key")
	}
	l.write("key", key)
	l.run(2, "init").says("gemsctl recover")
	l.run(anyExit, "recover")
	l.run(0, "approve --all")
	l.returns("shared/f", "shared/f")
	l.run(1, "check shared shared").says("there is 1 in its pools and none outside")
}

func TestPutLeavesOutTheKeysThatSSHFindsByItself(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.write(".ssh/id_ed25519", []byte("SECRET usual"))
	l.write(".ssh/jump", []byte("SECRET named"))
	l.fill(kB, ".ssh/config")
	l.configure("", "a", "b", "s, url: 'sftp://127.0.0.1:1/s', ssh_command: 'ssh -i ~/.ssh/jump', unconfirmed: true")
	l.run(0, "put .ssh h").says("h/id_ed25519", "h/jump", "a key")
	l.lists("ls -r", "h/config")
	l.noTrace("SECRET", "a", "b")
}

func TestPutLeavesOutKeys(t *testing.T) {
	bothWays(t, "", []string{"a", "b"}, func(l *lab, _ bool) {
		l.makeKey("home/real")
		l.makeKey("home/next.unsaved")
		l.write("home/id", []byte("SECRET login"))
		l.fill(kB, "home/f")
		l.must(os.Symlink("home/real", l.path("key")))
		l.configure("", "a", "b", "x"+encrypted, "y, encrypt: {key_file: home/next}", "s, url: 'sftp://127.0.0.1:1/s', identity_file: home/id, unconfirmed: true")
		l.run(0, "put home h").says("h/real", "h/next.unsaved", "h/id", "a key")
		l.run(2, "put home/real k").says("a key")
		l.lists("ls -r", "h/f")
		l.noTrace("SECRET", "a", "b")
		l.run(1, "check home h").says("must not be deleted")
	})
}
