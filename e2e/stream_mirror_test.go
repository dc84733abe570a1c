package e2e

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

const mirroredName = "lab/thermo"

// mirrorLab is an archive with one stream, and a node that has no store, at the site "far".
type mirrorLab struct {
	served
	node *process
	// published is all the lines so far.
	published *bytes.Buffer
}

func newMirrorLab(t *testing.T, settings string) mirrorLab {
	l := emptyLab(t)
	l.configure(fmt.Sprintf("site: a\nlisten: '%s'\n", l.freeAddress())+nodesAt(l.freeAddress())+settings+
		"rules: [{name: clinic, match: ['clinic/**'], copies: 1, stores: [a]}, {name: all, copies: 1}]\n", "a")
	l.run(0, "init")
	m := mirrorLab{served: l.serveRemotely(), published: new(bytes.Buffer)}
	l.join(0, "far", l.invite("far", "--site", "far"))
	m.node = l.startNode("far")
	l.nodeBecomes("far", client.NodeUp)
	l.run(0, "stream create "+mirroredName)
	return m
}

// add publishes so many lines of a kilobyte.
func (m mirrorLab) add(word string, count int) {
	m.Helper()
	start := m.published.Len()
	for range count {
		fmt.Fprintf(m.published, "%s %01000d\n", word, m.published.Len())
	}
	p := m.prepare("gemsctl", "stream publish "+mirroredName)
	p.cmd.Stdin = bytes.NewReader(m.published.Bytes()[start:])
	p.launch().exits(0)
}

func (m mirrorLab) described() client.Stream { return ask[[]client.Stream](m.lab, 0, "stream ls")[0] }

func (m mirrorLab) awaitMirror() {
	m.Helper()
	m.eventually("the mirror has caught up", func() bool { state := m.described().Mirroring[0]; return state.Up && state.Behind == 0 })
}

// awaitOffer waits until gemsd sends the site's readers to the node.
func (m mirrorLab) awaitOffer(v visitor) {
	m.Helper()
	m.eventually("the node is offered", func() bool {
		found, err := v.dial().StreamHosts(m.Context(), client.StreamHostsRequest{Subscribe: client.SubscribeRequest{Name: mirroredName}, Site: "far"})
		return err == nil && found.Hosts[0].Node == "far"
	})
}

func (m mirrorLab) copies() []string {
	found, _ := filepath.Glob(m.path("far.node/stream-copies/*/*.log"))
	return found
}

func (m mirrorLab) awaitAll(got *transcript) {
	m.Helper()
	m.eventually("every record has arrived", func() bool { return len(got.String()) >= m.published.Len() })
	m.expect(got.String() == m.published.String(), "each record once, in order")
}

// gate takes nothing but its first write until it is opened.
type gate struct {
	to          io.Writer
	begun, open chan struct{}
	once        sync.Once
}

func (g *gate) Write(p []byte) (int, error) {
	g.once.Do(func() { close(g.begun) })
	<-g.open
	return g.to.Write(p)
}

func TestAReaderGetsTheRestFromAMirrorWhenGemsdGoes(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			m := newMirrorLab(t, "streams: {seal_size: 60MB}\n")
			m.run(2, "stream set "+mirroredName+" --mirror nobody").says("no such node")
			m.run(0, "stream set "+mirroredName+" --mirror far")
			m.add("a", 1)
			reader := m.prepare("gemsctl", "stream subscribe "+mirroredName+" --from start")
			held := &gate{to: &reader.stdout, begun: make(chan struct{}), open: make(chan struct{})}
			release := sync.OnceFunc(func() { close(held.open) })
			reader.cmd.Stdout = held
			reader.launch()
			m.Cleanup(release)
			m.eventually("the reader has begun", func() bool {
				select {
				case <-held.begun:
					return true
				default:
					return false
				}
			})
			// More than the pipe, the socket and the reader can hold.
			m.add("a", 20_000)
			m.awaitMirror()
			m.run(0, "stream ls").says("lab/thermo on far:", "has every unsealed record")
			m.daemon.signal(signal)
			release()
			m.awaitAll(&reader.stdout)
			m.eventually("the reader says that it is stuck", func() bool { return strings.Contains(reader.stderr.String(), "still trying") })

			m.daemon.signal(syscall.SIGKILL).exits(anyExit)
			m.serve()
			m.add("b", 10)
			m.awaitAll(&reader.stdout)
			m.awaitMirror()
			m.start("gemsnode", "salvage --state far.node").exits(0).says("Nothing")
		})
	}
}

func TestAReaderLeavesANodeThatGoesAndComesBackToIt(t *testing.T) {
	m := newMirrorLab(t, "")
	ann := m.visitor("ann", "--rights read --path lab")
	m.add("sealed", 100)
	m.run(0, "stream seal "+mirroredName)
	m.add(strings.Repeat("large", client.MaxInline/4), 1)
	m.awaitOffer(ann)

	var got, hosts transcript
	ended := make(chan error, 1)
	go func() {
		req := client.SubscribeRequest{Name: mirroredName, From: client.Start{Kind: client.FromStart}}
		opts := client.FollowOptions{Site: "far", Serving: func(host client.StreamHost) { _, _ = fmt.Fprint(&hosts, " ", host.Site) }}
		ended <- client.Follow(m.Context(), ann.dial(), req, opts, func(d client.StreamDelivery) error {
			for r := range d.Batch.Records() {
				_, _ = fmt.Fprintf(&got, "%s\n", r.Data)
			}
			return nil
		})
	}()
	servedFrom := func(site string) {
		m.Helper()
		m.eventually("the reader is served from "+site, func() bool { return strings.HasSuffix(hosts.String(), " "+site) })
		m.add(site, 100)
		m.awaitAll(&got)
	}
	servedFrom("far")
	m.node.signal(syscall.SIGSTOP)
	servedFrom("a")
	m.node.signal(syscall.SIGCONT)
	servedFrom("far")
	m.noTrace(ann.issued.Secret, "far.node")
	m.node.signal(syscall.SIGKILL).exits(anyExit)
	servedFrom("a")
	m.run(0, "token revoke ann")
	err := <-ended
	m.expect(client.CodeOf(err) == client.CodeUnauthorized, "the token's end to be the reader's", err)
}

func TestANodeGetsOnlyStreamsThatItAndTheReaderMayHave(t *testing.T) {
	m := newMirrorLab(t, "")
	ann := m.visitor("ann", "--rights read --path clinic")
	m.awaitOffer(m.visitor("bob", "--rights read"))
	m.run(2, "stream create clinic/ecg --mirror far").says("rule clinic", "site far")
	publisher := m.prepare("gemsctl", "stream publish clinic/ecg")
	publisher.cmd.Stdin = strings.NewReader("72\n")
	publisher.launch().exits(0)
	ann.run(0, "stream subscribe clinic/ecg --no-follow --site far").says("72")
	ann.run(1, "stream subscribe "+mirroredName+" --no-follow --site far").says("may not read")
	ann.run(2, "stream subscribe clinic/ecg --no-follow --site faar").says("faar")
	m.add("a", 10)
	m.run(0, "stream subscribe "+mirroredName+" --no-follow --site far --every 1h")
	m.run(0, "stream subscribe "+mirroredName+" --no-follow --direct")
	m.expect(len(m.copies()) == 0, "nothing on the node", m.copies())
	m.eventually("a plain reader is served by the node", func() bool {
		got := m.run(0, "stream subscribe "+mirroredName+" --no-follow --site far").stdout.String()
		m.expect(got == m.published.String(), "the whole stream", len(got))
		return len(m.copies()) > 0
	})
}

func TestAMirrorKeepsWhatTheControlHostLoses(t *testing.T) {
	m := newMirrorLab(t, "")
	m.add("sealed", 5)
	m.run(0, "stream seal "+mirroredName)
	m.run(0, "stream set "+mirroredName+" --mirror far")
	sealed := m.published.Len()
	m.add("lost", 7)
	lost := m.published.String()[sealed:]
	m.awaitMirror()
	m.daemon.signal(syscall.SIGKILL).exits(anyExit)
	m.node.signal(syscall.SIGKILL).exits(anyExit)
	m.remove("gems.state/streams")
	m.published.Truncate(sealed)

	m.serve()
	m.add("new", 9)
	m.startNode("far")
	m.eventually("the loss is shown", func() bool { return strings.Contains(m.run(0, "stream ls").text(), "set aside 7 records") })
	got := m.run(0, "stream subscribe "+mirroredName+" --no-follow --site far").stdout.String()
	m.expect(got == m.published.String(), "only the new records at those positions", len(got))
	entry, _, _ := strings.Cut(m.start("gemsnode", "salvage --state far.node").exits(0).says("from position 5").text(), ":")
	m.expect(m.start("gemsnode", "salvage --state far.node "+entry).exits(0).text() == lost, "the lost records")
	m.start("gemsnode", "salvage --state far.node --from 11 --into out "+entry).exits(0)
	files, _ := filepath.Glob(m.path("out/*"))
	m.expect(len(files) == 1 && strings.HasSuffix(files[0], "011"), "a file for the last record", files)
	m.remove("far.node/set-aside/" + entry)
	m.eventually("the trouble is over", func() bool { state := m.described().Mirroring[0]; return state.Trouble == "" && state.Behind == 0 })
}
