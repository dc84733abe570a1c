package e2e

import "testing"

func TestInitAsksAboutANewKeyOnATerminal(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.configure("", "a", "b", "x"+encrypted)
	l.onTerminal("init", "\n").exits(2).says("Do you have that copy?")
	l.expect(!l.exists("key") && !l.exists("x"), "nothing to be in use")
	l.onTerminal("init", "y\n").exits(0)
	l.stock(kB, "f")
	l.heldBy("f", "a", "b", "x")
}
