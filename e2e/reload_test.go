package e2e

import (
	"os"
	"testing"
)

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

func TestARunningPublisherFollowsARuleThatWasJustWritten(t *testing.T) {
	l := newLab(t, `rules: [{name: r, copies: 1, stores: [a]}]`, "a", "b")
	l.serve()
	l.run(0, "stream create s --seal-after 1s")
	input, instrument, err := os.Pipe()
	l.must(err)
	defer func() { _, _ = input.Close(), instrument.Close() }()
	l.publishFrom(input, "s")
	seal := func(record, store string) {
		_, err := instrument.WriteString(record + "\n")
		l.must(err)
		// No command may run meanwhile, as it would reload the file too.
		l.eventually("the record is sealed", func() bool { return len(l.grep(record, store)) > 0 })
	}
	seal("an earlier record", "a")
	l.configure(`rules: [{name: r, copies: 1, stores: [b]}]`, "a", "b")
	seal("a diagnosis", "b")
	l.noTrace("a diagnosis", "a")
	l.run(anyExit, "status").says("copies on a are of files whose rules do not allow them there")
	l.run(0, "repair")
	l.run(0, "gc --yes")
	l.run(0, "status").omits("do not allow")
}

func TestNothingIsAddedWhileABadFileMayRestrictIt(t *testing.T) {
	const good = twoCopies + listenOnLoopback
	l := newLab(t, good, "a", "b")
	l.stock(kB, "f")
	ann := l.serveRemotely().visitor("ann", "--rights admin")
	for _, rule := range []string{"stores: [typo]}", "store: [a]}", "stores: [a]"} {
		l.configure(`rules: [{name: secret, match: ["clinic/**"], copies: 1, `+rule+", {name: rest, copies: 2}]\n"+listenOnLoopback, "a", "b")
		ann.fetch(400, "PUT /v1/files/clinic/patient", []byte("a diagnosis"))
		ann.fetch(400, "POST /v1/Move", []byte(`{"from": "f", "to": "clinic/patient"}`))
		ann.run(2, "meta set f name=patient").says("old configuration")
		l.noTrace("a diagnosis", "a", "b")
		l.noTrace("patient", "a", "b")
	}
	l.configure("rules: [{name: all, copise: 2}]\n"+listenOnLoopback, "a", "b")
	ann.fetch(200, "PUT /v1/files/public", []byte("news"))
	l.configure(good, "a", "b")
	ann.fetch(200, "POST /v1/Move", []byte(`{"from": "f", "to": "g"}`))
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
