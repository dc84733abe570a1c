package e2e

import (
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestLinksShowsANewNodeAndOutlastsTheDaemon(t *testing.T) {
	l, daemon := nodeLab(t, twoCopies+"sites: [{name: n1, egress: 0.09}]\n", "a", onNode("n1"))
	l.run(0, "links").says("no nodes")
	node := l.addNode("n1")
	l.run(0, "init")
	links := func(flags ...string) client.LinkMap { return ask[client.LinkMap](l, 0, "links", flags...) }
	l.eventually("the free link is measured", func() bool { return len(links().Links) > 0 })
	unasked := links().Links
	l.expect(len(unasked) == 1 && unasked[0].To == "n1" && unasked[0].Speed.Mean > 0, "only the link to n1", unasked)
	l.eventually("the priced link is measured on request", func() bool { return len(links("--probe").Links) == 2 })

	node.signal(syscall.SIGKILL).exits(anyExit)
	l.nodeBecomes("n1", client.NodeDown)
	l.run(anyExit, "status").says("Node n1 at n1 is down")
	daemon.signal(syscall.SIGTERM).exits(0)
	l.run(0, "links").says("0.09", "/s ±", "last measurements")
	l.run(2, "links --probe").says("only gemsd")
}
