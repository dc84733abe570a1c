package e2e

import "testing"

func TestAPutThroughTheDaemonFollowsARuleThatWasJustWritten(t *testing.T) {
	l := newLab(t, "", "a", "b", "c")
	l.serve()
	l.fill(kB, "f")
	l.configure(`rules: [{name: secret, match: ["clinic/**"], copies: 2, stores: [a, typo]}]`, "a", "b", "c")
	l.run(2, "put f clinic/f").says("typo")
	l.run(0, "status").says("old configuration")
	l.configure(`rules: [{name: secret, match: ["clinic/**"], copies: 2, stores: [a, b]}]`, "a", "b", "c")
	l.run(0, "put f clinic/f").says("1 file under rule secret")
	l.heldBy("clinic/f", "a", "b")
	l.noTrace("clinic/f", "c")
}

func TestFilesCanBeGotWithoutTheKeysOfAnotherStore(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(kB, "f")
	l.configure("", "a", `b, url: "s3://bucket/gems", endpoint: "http://127.0.0.1:1", access_key: "${UNSET_KEY}", secret_key: "${UNSET_KEY}"`)
	l.run(2, "status").says("UNSET_KEY")
	l.lists("ls", "f")
	l.returns("f", "f")
}

func TestInitPointsOutSharedAndUnmountedDisks(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.run(0, "init").says("a, b are on one file system")
	l.unplug("b")
	l.run(0, "init").says("unreachable", "no marker").omits("one file system")
}
