package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/miniotest"
	"github.com/gems-archive/gems/internal/sshtest"
)

// place is one kind of storage in an archive, and the way to switch it off and on.
type place struct {
	name         string
	kill, revive func()
}

func TestOneArchiveSpansEveryKindOfStoreAndHealsAfterAnyTwoAreKilled(t *testing.T) {
	l := emptyLab(t)
	minio, ssh, friends := miniotest.Require(l), sshtest.Require(l, sshtest.Options{}), l.pool()
	volunteers := []volunteer{friends.serve("alice"), friends.serve("alice")}
	// Three sites survive the loss of any two, and a spare disk leaves three to heal onto.
	l.configure(friends.as(", encrypt: {key_file: "+l.path("friends.key")+"}")+
		"rules: [{name: all, copies: 3, sites: 3, stores: [disk, spare, bucket, login, friends]}]\n",
		"disk", l.bucketOn(minio).as("bucket"),
		fmt.Sprintf("login, url: %q, identity_file: %s, known_hosts: %s", ssh.URL(l.path("login")), ssh.IdentityFile, ssh.KnownHosts), "spare")
	l.run(2, "init").says("--key-saved")
	l.run(0, "init --key-saved")
	places := []place{
		{"disk", func() { l.unplug("disk") }, func() { l.replug("disk") }},
		{"bucket", minio.Kill, func() { l.must(minio.Restart()) }},
		{"login", ssh.Kill, func() { l.must(ssh.Restart()) }},
		{"friends", func() { volunteers[0].Kill(); volunteers[1].Kill() }, func() { l.must(volunteers[0].Restart()); l.must(volunteers[1].Restart()) }},
	}
	l.fill(5<<20, "data/large")
	used := map[string]bool{}
	for i, one := range places {
		for _, other := range places[i+1:] {
			// With the other two places paused, a new file is sure to lose two copies.
			name := "data/" + one.name + "-" + other.name
			l.fill(3000, name)
			resting := slices.DeleteFunc([]string{"disk", "bucket", "login", volunteers[0].name(), volunteers[1].name()}, func(store string) bool {
				return placeOf(store) == one.name || placeOf(store) == other.name
			})
			l.each("store pause", resting)
			l.run(0, "put data data")
			l.each("store resume", resting)
			lost := slices.DeleteFunc(l.holders(name), func(store string) bool { return store == "spare" })
			l.expect(len(lost) == 2, "copies on both places", lost)

			one.kill()
			other.kill()
			l.expect(!l.healthy(), "the loss to show")
			l.run(0, "repair --now")
			l.run(0, "status")
			l.returns("data", "data")
			for _, store := range l.holders(name) {
				used[placeOf(store)] = true
			}
			one.revive()
			other.revive()
			l.run(0, "repair")
			l.run(0, "gc --yes")
		}
	}
	l.sound()
	l.expect(len(used) == len(places)+1, "every place to have held copies", used)
	for _, v := range volunteers {
		seen := l.seen(v)
		l.expect(l.bytesIn(seen) > 1000, "the volunteer to hold something")
		l.noTrace("data/large", seen)
		l.noTrace(string(l.read("data/large")[:64]), seen)
		l.noTrace(string(l.read("data/login-friends")[:64]), seen)
	}
}

func placeOf(store string) string {
	place, _, _ := strings.Cut(store, "/")
	return place
}

func (l *lab) each(command string, stores []string) {
	for _, store := range stores {
		l.run(0, command, store)
	}
}
