package e2e

import (
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/tooltest"
)

// freeAddress is a loopback port that stays the same when its program starts again.
func (l *lab) freeAddress() string {
	address, err := tooltest.FreeAddress()
	l.must(err)
	return address
}

// nodesAt is the setting that opens the nodes' port.
func nodesAt(address string) string { return "nodes: {listen: '" + address + "'}\n" }

// onNode is the store of a node's folder, in the site of the same name.
func onNode(name string) string { return name + ", url: 'gems://" + name + "'" }

func (l *lab) invite(name string, flags ...string) string {
	l.Helper()
	return ask[client.NodeInvitation](l, 0, "node add "+name, flags...).Token
}

// join gives a token to the node whose state is in NAME.node.
func (l *lab) join(exit int, name, token string, flags ...string) *process {
	l.Helper()
	p := l.prepare("gemsnode", "join - --state "+name+".node --listen "+l.freeAddress(), flags...)
	p.cmd.Stdin = strings.NewReader(token + "\n")
	return p.launch().exits(exit)
}

// startNode runs a node that has joined, and waits until its port is open.
func (l *lab) startNode(name string) *process {
	l.Helper()
	node := l.start("gemsnode", "--state "+name+".node")
	l.Cleanup(func() {
		if l.Failed() {
			l.Logf("%.4000s", node)
		}
	})
	return node.logs(`"ready"`)
}

// addNode has a node that serves the folder NAME join the running gemsd, for a store that onNode
// has configured. flags are for gemsnode join. A new store still needs init.
func (l *lab) addNode(name string, flags ...string) *process {
	l.Helper()
	l.join(0, name, l.invite(name), append([]string{"--folder", name}, flags...)...)
	node := l.startNode(name)
	l.nodeBecomes(name, client.NodeUp)
	return node
}

func (l *lab) node(name string) client.Node {
	l.Helper()
	nodes := ask[client.NodeList](l, 0, "node ls").Nodes
	i := slices.IndexFunc(nodes, func(n client.Node) bool { return n.Name == name })
	l.expect(i >= 0, "a node called "+name, nodes)
	return nodes[i]
}

func (l *lab) nodeBecomes(name string, state client.NodeState) {
	l.Helper()
	l.eventually("node "+name+" is "+string(state), func() bool { return l.node(name).State == state })
}
