package e2e

import (
	"strings"
	"testing"
)

func TestAWriterRequestsAResultThatIsOnOffer(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	l.stockIsing()
	const offer = "recipe offer --name magnet --tools tools/ising --in raw/lattice.txt --vary T=1.5..3.5 --out out/T{T} -- ising raw/lattice.txt {T} out/T{T}"
	l.run(0, offer).says("decimal number from 1.5 to 3.5")
	l.run(2, strings.ReplaceAll(offer, "{T}", "{PATH}")).says("displace each other")
	l.run(2, strings.NewReplacer("{T}", "{PATH}", "T=", "PATH=").Replace(offer)).says("cannot be a parameter")

	s := l.serveRemotely()
	ann := s.visitor("ann", "--rights write")
	s.visitor("bob", "--rights write --run").run(1, offer).says("admin rights")
	ann.run(0, "recipe offers").says("magnet")
	ann.run(2, "recipe request magnet T=4").says("from 1.5 to 3.5")
	ann.run(0, "recipe request magnet T=2.6").says("Made out/T2.6")
	ann.run(0, "recipe request magnet T=2.6").says("Reused out/T2.6")
	l.run(0, "log out").says("token ann")

	l.write("other", []byte("#!/bin/sh\n"))
	ann.run(0, "put --replace other tools/ising")
	ann.run(1, "recipe request magnet T=2").says("has changed since the recipe was offered")
	l.run(0, "recipe withdraw magnet")
	ann.run(1, "recipe request magnet T=2.6").says("on offer")
	l.expect(strings.Contains(string(ann.fetch(401, "GET /results", nil)), "Sign in"), "gemsd to serve the dashboard")
}
