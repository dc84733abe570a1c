package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/blob"
)

// cluster is an archive with a folder store called far, and nodes in one site.
type cluster struct {
	*lab
	daemon *process
	nodes  map[string]*process
	server string
	token  string
}

// newCluster takes each node as its name and then any flags for gemsnode join.
func newCluster(t *testing.T, rules string, nodes ...string) *cluster {
	c := &cluster{lab: emptyLab(t), nodes: map[string]*process{}}
	c.server = c.freeAddress()
	stores := []string{"far"}
	for _, node := range nodes {
		stores = append(stores, onNode(strings.Fields(node)[0])+", site: hpc")
	}
	c.configure(fmt.Sprintf("listen: '%s'\nnodes: {listen: '%s', probe_budget: 0}\n%s", c.server, c.freeAddress(), rules), stores...)
	c.run(anyExit, "init")
	c.daemon = c.serve()
	for _, node := range nodes {
		words := strings.Fields(node)
		c.nodes[words[0]] = c.addNode(words[0], append(words[1:], "--socket", words[0]+".sock")...)
	}
	c.run(0, "init")
	for name := range c.nodes {
		c.eventually(name+" has reported its store", func() bool { return len(c.node(name).Reaches) > 0 })
	}
	c.token = c.issue("job", "--rights", "write")
	return c
}

func (c *cluster) issue(name string, flags ...string) string {
	return ask[client.IssuedToken](c.lab, 0, "token add "+name, flags...).Secret
}

// on starts gemsctl as a job on a node would.
func (c *cluster) on(node, line string) *process {
	p := c.prepare("gemsctl", "--server https://"+c.server+" "+line)
	p.cmd.Env = append(p.cmd.Env, "GEMS_TOKEN="+c.token, "GEMS_NODE_SOCKET="+node+".sock")
	return p.launch()
}

// carried is what gemsd reads from sockets and files during work, by the kernel's count.
func (c *cluster) carried(work func()) int64 {
	read := func() (bytes int64) {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", c.daemon.cmd.Process.Pid))
		if err != nil {
			c.Skipf("the kernel does not count a process's bytes: %v", err)
		}
		_, err = fmt.Sscanf(string(text), "rchar: %d", &bytes)
		c.must(err)
		return bytes
	}
	before := read()
	work()
	return read() - before
}

// spares fails unless work leaves gemsd with less to read than the smallest blob of an output.
func (c *cluster) spares(what string, work func()) {
	c.Helper()
	bytes := c.carried(work)
	c.Logf("%s: gemsd read %d bytes", what, bytes)
	c.expect(bytes < smallestBlob, "gemsd to carry no data for "+what, bytes)
}

const smallestBlob = 3 << 20

// output writes a folder that takes two segments and a pack, and returns its size.
func (c *cluster) output(folder string) int64 {
	c.fill(blob.TargetSize+smallestBlob, folder+"/large")
	c.fill(smallestBlob/32, numbered(folder+"/small/", 32)...)
	c.write(folder+"/small/again", c.read(folder+"/small/0"))
	c.write(folder+"/empty", nil)
	c.must(os.Symlink("large", c.path(folder+"/link")))
	return c.bytesIn(folder)
}

func (c *cluster) gets(node, path, source string) *process {
	c.Helper()
	p := c.on(node, "get "+path+" got").exits(0)
	c.same(source, "got")
	c.remove("got")
	return p
}

func TestAnOutputStaysOnItsNodeAndReadersBecomeSources(t *testing.T) {
	c := newCluster(t, "rules: [{name: all, copies: 1}]\n", "n1", "n2", "n3", "n4")
	size := c.output("out")
	c.spares("the put", func() { c.on("n1", "put --first-copy out out").exits(0).omits("control host") })
	c.heldBy("out/large", "n1")
	c.heldBy("out/small/3", "n1")

	c.spares("two readers at once", func() {
		readers := []*process{c.on("n2", "get out got2"), c.on("n3", "get out got3")}
		for _, reader := range readers {
			reader.exits(0).omits("control host")
		}
	})
	c.same("out", "got2")
	c.same("out", "got3")
	c.heldBy("out/large", "n1", "n2", "n3")

	// One small file is not worth its pack.
	c.gets("n4", "out/small/3", "out/small/3")
	c.heldBy("out/small/3", "n1", "n2", "n3")

	c.nodes["n1"].signal(syscall.SIGKILL).exits(anyExit)
	c.spares("a reader after the writer has gone", func() { c.gets("n4", "out", "out").omits("control host") })
	bytes := c.carried(func() { c.gets("n1", "out", "out").says("through the control host") })
	c.expect(bytes >= size-smallestBlob/32, "the count to show a get that gemsd does carry", bytes)

	// Three copies in four go, far over gc.max_trim, and the writer's is the one that stays.
	c.startNode("n1")
	c.eventually("n1 is back", func() bool { return c.store("n1").State == client.StoreOK })
	report := ask[client.GCReport](c.lab, 0, "gc")
	c.expect(report.Capped == "" && report.TrimmedCopies == 9, "the readers' copies to be trimmed", report)
	c.heldBy("out/large", "n1")
	c.sound()
}

func TestAnOutputsOtherCopiesComeFromItsNode(t *testing.T) {
	c := newCluster(t, "rules: [{name: all, copies: 3, stores: [n1, n2, n3]}]\n", "n1", "n2", "n3")
	c.output("first")
	c.output("whole")
	c.spares("a first copy and the others", func() {
		c.on("n1", "put --first-copy first first").exits(0)
		for _, node := range []string{"n2", "n3"} {
			c.eventually("the other copies follow", func() bool { return c.exists(node+"/blobs") && len(c.files(node+"/blobs")) == 3 })
		}
	})
	c.eventually("all is well", c.healthy)
	c.run(0, "repair pause")
	c.spares("a put of every copy", func() { c.on("n2", "put whole whole").exits(0) })
	c.heldBy("whole/large", "n1", "n2", "n3")
	c.heldBy("whole/small/3", "n1", "n2", "n3")

	c.copyFolder("whole/small", "twin")
	before := c.bytesIn("n3/blobs")
	c.on("n3", "put twin twin").exits(0)
	c.expect(c.bytesIn("n3/blobs") == before, "equal content to be stored once", c.files("n3/blobs"))
	c.returns("whole", "whole")
	c.returns("twin", "twin")
	c.sound()
}

func TestAReadersCopyDoesNotTakeThePlaceOfTheRules(t *testing.T) {
	c := newCluster(t, twoCopies, "n1", "n2")
	c.fill(blob.PackBelow, "out")
	c.run(0, "repair pause")
	c.on("n1", "put --first-copy out out").exits(0)
	c.gets("n2", "out", "out")
	c.heldBy("out", "n1", "n2")
	c.run(0, "problems").says("stand in")
	c.run(0, "repair resume")
	c.eventually("another site has a copy", func() bool { return slices.Contains(c.holders("out"), "far") })
	c.run(0, "gc")
	c.heldBy("out", "far", "n1")
}

func TestWhatANodeMayNotOrCannotHoldGoesTheOrdinaryWay(t *testing.T) {
	c := newCluster(t, "rules: [{name: private, match: '**/*.private', copies: 1, stores: [far]}, {name: all, copies: 1}]\n", "n1", "tiny --capacity 8MB")
	c.output("out")
	c.write("out/small/x.private", []byte("a patient's name"))
	c.fill(blob.PackBelow, "out/z.private")
	c.on("n1", "put --first-copy out out").exits(0)
	c.heldBy("out/large", "n1")
	c.heldBy("out/z.private", "far")
	c.gets("n1", "out", "out")
	c.heldBy("out/z.private", "far")
	c.noTrace("a patient's name", "n1")

	c.gets("tiny", "out", "out")
	c.heldBy("out/large", "n1")
	c.output("more")
	c.on("tiny", "put --first-copy more more").exits(0)
	c.expect(!slices.Contains(c.holders("more/large"), "tiny") && c.bytesIn("tiny") <= 8e6, "the owner's cap to hold", c.files("tiny"))
	c.returns("more", "more")
	c.sound()

	// A node's damaged copy is noticed, and gives way to another.
	c.stock(blob.PackBelow, "rots")
	c.run(0, "put --copies 2 rots rots")
	c.gets("n1", "rots", "rots")
	c.rotIn("rots", "n1")
	c.gets("n1", "rots", "rots")
	c.run(0, "log").says("corrupt")
}

func TestANodeDiesInTheMiddleOfAPutAndOfAGet(t *testing.T) {
	c := newCluster(t, "rules: [{name: all, copies: 1}]\n", "n1", "n2")
	remote, err := client.DialTLS(client.TLSOptions{Server: "https://" + c.server, Token: c.token})
	c.must(err)
	defer remote.Close() //nolint:errcheck // its calls have ended
	killing := func(node string, due func(done int64) bool) (client.Service, client.ProgressFunc) {
		kill := sync.OnceFunc(func() { <-c.nodes[node].signal(syscall.SIGKILL).ended })
		return client.OnNode(remote, c.path(node+".sock"), func(error) {}), func(p client.Progress) {
			if due(p.Done) {
				kill()
			}
		}
	}
	c.fill(8*blob.TargetSize, "big")

	svc, progress := killing("n1", func(done int64) bool {
		if done < 3*blob.TargetSize {
			return false
		}
		c.eventually("a blob is written", func() bool { return c.exists("n1/blobs") && len(c.files("n1/blobs")) > 0 })
		return true
	})
	_, err = client.Upload(t.Context(), svc, c.path("big"), client.UploadOptions{PutOptions: client.PutOptions{Root: "big"}, Progress: progress})
	c.expect(err != nil, "the put to fail")
	c.lists("ls")
	c.startNode("n1")
	c.eventually("n1 is back", func() bool { return c.store("n1").State == client.StoreOK })
	// The audit of a store that has returned may be reading a blob, which gc then leaves.
	c.eventually("gc has found all that was written", func() bool {
		c.run(0, "gc")
		return len(c.files("n1/blobs")) == 0
	})

	// A single copy might be placed on the node that is to die.
	c.run(0, "put big big --copies 2")
	svc, progress = killing("n2", func(done int64) bool { return done > 0 })
	report, err := client.Download(t.Context(), svc, "big", c.path("got"), client.DownloadOptions{Progress: progress})
	c.expect(err == nil && len(report.Failed) == 0, "the get to finish", report, err)
	c.same("big", "got")
}

func TestANodeGivesNoMoreThanTheTokenAllows(t *testing.T) {
	c := newCluster(t, "rules: [{name: all, copies: 1}]\n", "n1")
	c.fill(1000, "theirs", "mine")
	c.on("n1", "put theirs bob/file").exits(0)
	theirs := ask[client.Retrieval](c.lab, 0, "where bob/file").ID
	held := c.snapshot("n1/blobs")

	c.token = c.issue("reader", "--rights", "read")
	c.expect(c.on("n1", "put mine ann/file").exits(anyExit).code() != 0, "a reader's put to fail")

	remote, err := client.DialTLS(client.TLSOptions{Server: "https://" + c.server, Token: c.issue("ann", "--rights", "write", "--path", "ann")})
	c.must(err)
	defer remote.Close() //nolint:errcheck // its calls have ended
	svc := client.OnNode(remote, c.path("n1.sock"), func(cause error) { t.Errorf("the node was not used: %v", cause) })
	_ = svc.Fetch(t.Context(), client.FetchRequest{Files: []client.Wanted{{ID: theirs}}}, func(pieces []client.Piece) error {
		if slices.ContainsFunc(pieces, func(p client.Piece) bool { return len(p.Data) > 0 }) {
			t.Error("another's file was delivered")
		}
		return nil
	})

	// The path is allowed, but lies outside the Root that the guard was shown.
	info, opts := client.FileInfo{Path: "ann/b/file", Kind: client.KindFile, Size: 4}, client.PutOptions{Root: "ann/a"}
	_, err = svc.Offer(t.Context(), client.OfferRequest{PutOptions: opts, Files: []client.FileInfo{info}})
	c.must(err)
	reply, err := svc.Put(t.Context(), opts, &client.OneFile{Reader: strings.NewReader("data"), Info: info}, client.NoProgress)
	c.expect(err == nil && reply.Files == 0 && len(reply.Failed) == 1, "the file to be refused", reply, err)
	c.expect(len(c.snapshot("n1/blobs")) == len(held), "nothing to be written", c.files("n1/blobs"))
}
