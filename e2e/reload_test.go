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

func TestAPublisherFollowsARuleThatWasJustWritten(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.serve()
	l.run(0, "stream create clinic/s --seal-after 1s")
	l.configure(`rules: [{name: secret, match: ["clinic/**"], copies: 1, stores: [a]}]`, "a", "b")
	l.write("records", []byte("a diagnosis\n"))
	l.run(0, "stream publish clinic/s --file records --once")
	// Any other command would reload the file too.
	l.eventually("the record is sealed", func() bool { return len(l.grep("a diagnosis", "a")) > 0 })
	l.noTrace("a diagnosis", "b")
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
