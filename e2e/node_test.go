package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/prometheus/procfs"

	"github.com/gems-archive/gems/client"
)

// nodeLab is an archive whose daemon waits for the nodes of its gems:// stores.
func nodeLab(t *testing.T, settings string, stores ...string) (*lab, *process) {
	l := emptyLab(t)
	l.configure(nodesAt(l.freeAddress())+settings, stores...)
	l.run(1, "init").says("has not joined", "gemsctl node add")
	return l, l.serve()
}

func TestNodeServesAStoreThroughRestarts(t *testing.T) {
	l, daemon := nodeLab(t, twoCopies, "a", onNode("n1"))
	node := l.addNode("n1")
	l.run(0, "node ls").says("gemsctl init")
	l.run(0, "init")
	l.stock(3<<20, "one")
	l.heldBy("one", "a", "n1")
	report := ask[client.AuditReport](l, 0, "audit --verify")
	l.expect(report.RemoteBytes > 0, "the node to hash copies in place", report)
	l.eventually("the node reports its store", func() bool { return len(l.node("n1").Reaches) == 1 })

	l.remove(l.copyOf("one", "n1"))
	l.run(anyExit, "audit")
	l.eventually("the copy is back", func() bool { return l.exists(l.copyOf("one", "n1")) && l.healthy() })

	node.signal(syscall.SIGKILL).exits(anyExit)
	l.nodeBecomes("n1", client.NodeDown)
	node = l.startNode("n1")
	l.nodeBecomes("n1", client.NodeUp)
	l.start("gemsnode", "--state n1.node").exits(1).says("another gemsnode")

	daemon.signal(syscall.SIGKILL).exits(anyExit)
	node.logs("lost gemsd")
	l.nodeBecomes("n1", client.NodeJoined)
	l.stock(1000, "two")
	l.heldBy("two", "a", "n1")
	l.run(0, "doctor")
	l.unplug("a")
	l.returns("one", "one")
	l.replug("a")

	l.serve()
	l.nodeBecomes("n1", client.NodeUp)
	l.sound()
	node.signal(syscall.SIGTERM).exits(0)
}

func TestJoinTokensWorkOnceAndExpire(t *testing.T) {
	l, daemon := nodeLab(t, "", "a", onNode("n1"))
	l.run(2, "node add gemsd --site x").says("control host")
	l.run(2, "node add ../n --site x").says("name")
	l.run(2, "node add relay").says("--site")
	l.run(2, "node add relay --site A").says("letter case")
	l.run(2, "node add n1 --site elsewhere").says("same site")
	l.run(2, "node add n1 --expires 1y").says("30 days")

	expired := l.invite("n1", "--expires", "2s")
	l.nodeBecomes("n1", client.NodeExpired)
	l.join(1, "n1", expired).says("expired", "gemsctl node add")
	replaced := l.invite("n1")
	withdrawn := l.invite("n1")
	l.join(1, "n1", replaced).says("unknown")
	l.run(0, "node revoke n1")
	l.join(1, "n1", withdrawn).says("unknown")
	l.start("gemsnode", "--state n1.node").exits(2).says("gemsnode join")

	// None of these mistakes spends the token.
	token := strings.TrimSpace(l.run(0, "node add n1").stdout.String())
	l.join(2, "n1", token[:len(token)-4]).says("not a whole join token").omits(token[:40])
	l.join(2, "n1", token, "--bandwidth", "fast").says("bandwidth")
	l.join(2, "n1", token, "--folder", ".").says("node's key")
	l.start("gemsnode", token).exits(2).omits(token)
	l.write("token", []byte("\uFEFF"+token+"\r\n"))
	l.start("gemsnode", "join --token-file token --state n1.node --folder n1 --listen 127.0.0.1:0").exits(0).says("Joined as n1")
	l.join(1, "second", token).says("used")
	l.run(2, "node add n1").says("joined already")

	l.noTrace(token, "gems.state", "n1.node", "a")
	daemon.omits(token)
	for _, key := range []string{"gems.state/host.key", "n1.node/host.key"} {
		info, err := os.Stat(l.path(key))
		l.expect(err == nil && info.Mode().Perm() == 0o600, key+" to be private", info, err)
	}
}

func TestRevokedNodeIsShutOutUntilItJoinsAgain(t *testing.T) {
	l, _ := nodeLab(t, twoCopies, "a", onNode("n1"))
	node := l.addNode("n1", "--capacity", "1GB")
	l.run(0, "init")
	l.stock(1000, "one")
	l.run(1, "node revoke nobody").says("no node")
	l.run(0, "node revoke n1").says("store forget n1")
	node.logs("it was revoked")
	l.run(anyExit, "audit")
	l.run(anyExit, "status").says("was revoked")

	token := l.invite("n1")
	l.join(1, "n1", token).says("stop it first")
	node.signal(syscall.SIGTERM).exits(0)
	l.join(0, "n1", token)
	l.expect(strings.Contains(string(l.read("n1.node/node.yaml")), "capacity: 1GB"), "the settings to stay")
	l.startNode("n1")
	l.eventually("the store is back", l.healthy)
	l.sound()
}

func TestNodeKeepsToItsOwnersCaps(t *testing.T) {
	l, _ := nodeLab(t, "rules: [{name: all, copies: 1}]\n", onNode("n1"))
	l.addNode("n1", "--capacity", "4MB", "--bandwidth", "2MB/s")
	l.run(0, "init")
	l.run(0, "node ls").says("MB/s")
	// A cap can only slow things down, so a busy machine cannot fail this.
	for _, move := range []func(){func() { l.stock(2e6, "one") }, func() { l.returns("one", "one") }} {
		began := time.Now()
		move()
		l.expect(time.Since(began) > 800*time.Millisecond, "2 MB to take about a second", time.Since(began))
	}
	l.fill(3e6, "two")
	l.run(1, "put two two").says("room")
	l.expect(l.bytesIn("n1") <= 4e6, "no more than the capacity", l.bytesIn("n1"))
}

func TestNodesUseAnOutsideNATS(t *testing.T) {
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true})
	l := emptyLab(t)
	l.must(err)
	nats.Start()
	t.Cleanup(nats.Shutdown)
	l.expect(nats.ReadyForConnections(patience), "NATS to start")
	l.configure(twoCopies+"nodes: {listen: '127.0.0.1:0', nats: '"+nats.ClientURL()+"'}\n", "a", onNode("n1"))
	l.run(1, "init")
	l.serve()
	l.addNode("n1")
	l.expect(nats.NumClients() == 2, "gemsd and the node as clients", nats.NumClients())
	l.run(0, "init")

	nats.Shutdown()
	l.nodeBecomes("n1", client.NodeDown)
	l.stock(1000, "one")
	l.heldBy("one", "a", "n1")
}

func TestNodesJoinAgainAfterARecovery(t *testing.T) {
	for name, stores := range map[string][]string{"WithADisk": {"a", onNode("n1")}, "OnlyNodes": {onNode("n1")}} {
		t.Run(name, func(t *testing.T) {
			l, daemon := nodeLab(t, "rules: [{name: all, copies: 1, stores: [n1]}]\n", stores...)
			node := l.addNode("n1")
			l.run(0, "init")
			l.stock(1000, "one")
			daemon.signal(syscall.SIGKILL).exits(anyExit)
			l.remove("gems.state")

			l.run(anyExit, "recover").says("n1")
			l.serve()
			node.logs("another control host").signal(syscall.SIGTERM).exits(0)
			l.join(0, "n1", l.invite("n1"))
			l.startNode("n1")
			l.run(0, "recover")
			l.returns("one", "one")
			l.stock(1000, "two")
			l.sound()
		})
	}
}

func TestNoPortIsOpenedWithoutNodes(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	daemon := l.serve()
	l.run(2, "node add n1 --site x").says("nodes: {listen")
	l.expect(daemon.ports() == 0 && !l.exists("gems.state/host.key"), "no port and no key", daemon.ports())

	l.configure(twoCopies+nodesAt("127.0.0.1:0"), "a", "b")
	l.join(0, "relay", l.invite("relay", "--site", "x"))
	l.startNode("relay")
	l.nodeBecomes("relay", client.NodeUp)
	l.expect(daemon.ports() == 1, "one port", daemon.ports())

	l.configure(twoCopies, "a", "b")
	l.nodeBecomes("relay", client.NodeDown)
	l.expect(daemon.ports() == 0, "the port to close", daemon.ports())
}

// ports counts the TCP ports that a process listens on.
func (p *process) ports() (open int) {
	const listening = 10
	system, err := procfs.NewDefaultFS()
	if err != nil {
		p.lab.Skip("there is no /proc to list ports by")
	}
	proc, err := system.Proc(p.cmd.Process.Pid)
	p.lab.must(err)
	files, err := proc.FileDescriptorTargets()
	p.lab.must(err)
	v4, err := system.NetTCP() //nolint:staticcheck // it is only slow, on hosts with many sockets
	p.lab.must(err)
	v6, _ := system.NetTCP6() //nolint:staticcheck // as above; and IPv6 may be off
	for _, socket := range append(v4, v6...) {
		if socket.St == listening && slices.Contains(files, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			open++
		}
	}
	return open
}
