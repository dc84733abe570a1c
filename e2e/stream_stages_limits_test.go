package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestAResultNeverTakesAnotherFilesPlace(t *testing.T) {
	l, _ := pipelineLab(t)
	l.write("c/a.csv", []byte("1\n"))
	l.write("c/a.txt", []byte("2\n"))
	l.run(0, "put c raw/c")
	l.run(0, "put c raw/d")
	l.pipeline(2, "run", "suffix", "source: {files: raw/c}\noutput: {folder: d/c}\nstages: [{run: gzip -n, each: item, suffix: .gz}]\n").says("a.csv", "a.txt", "d/c/a.gz")
	l.pipeline(2, "run", "two", "source: {files: [raw/c, raw/d]}\noutput: {folder: d/c}\nstages: [{run: cat, each: item}]\n").says("raw/c/a.csv", "raw/d/a.csv")

	l.publishText("raw/n", "1\n")
	l.pipeline(0, "start", "live", "source: raw/n\noutput: {folder: d/n}\nstages: [{run: cat, each: item, suffix: .txt}]\n")
	l.run(0, "put c/a.csv d/n/000000000001.txt")
	l.publishText("raw/n", "second\n")
	l.eventually("both results are in", func() bool { return l.pipelineNamed("live").Written == 2 })
	l.holds("d/n/000000000001.txt", []byte("1\n"))
	l.holds("d/n/000000000001~1.txt", []byte("second\n"))
}

func TestAFolderPipelineWaitsForItsStores(t *testing.T) {
	l, daemon := pipelineLab(t)
	l.run(0, "stream create raw/n")
	const text = "source: raw/n\noutput: {folder: d/n}\nstages: [{run: cat, each: item}]\n"
	l.pipeline(0, "start", "p", text)
	l.unplug("a")
	l.unplug("b")
	l.publishText("raw/n", "1\n")
	l.eventually("it waits", func() bool { return strings.Contains(l.pipelineNamed("p").Trouble, "it waits") })
	daemon.signal(syscall.SIGKILL).exits(-1)
	l.serve()
	l.eventually("it waits again", func() bool { return strings.Contains(l.pipelineNamed("p").Trouble, "it waits") })
	l.replug("a")
	l.replug("b")
	l.eventually("it has gone on", func() bool { p := l.pipelineNamed("p"); return p.Written == 1 && p.Trouble == "" })
	l.holds("d/n/000000000000", []byte("1\n"))
}

func TestAStagePrintsWhatItWouldInAShellsPipe(t *testing.T) {
	l, _ := pipelineLab(t)
	inputs := map[string]string{"odd": "one\nt\x00wo\nthree\n\x00\x00\x00four\n" + strings.Repeat("x", 70_000) + "\nfive\n", "plain": "a\nb\n\nc\n"}
	for name, text := range inputs {
		l.write(name, []byte(text))
		l.run(0, "put "+name+" raw/"+name)
	}
	for i, c := range []struct{ input, script string }{
		{"odd", `awk '{ print length($0) }'`},
		{"plain", `awk 'BEGIN { RS = "" } { print NF }'`},
		{"plain", `tr b '\0' | awk '{ print length($0) }'`},
		{"plain", `grep --color=auto a; touch x y; ls; [ -t 1 ] || echo pipe`},
	} {
		shell := exec.CommandContext(t.Context(), "sh", "-c", c.script)
		shell.Dir, shell.Stdin = t.TempDir(), strings.NewReader(inputs[c.input])
		want, err := shell.Output()
		l.must(err)
		name := fmt.Sprint("p", i)
		l.pipeline(0, "run", name, fmt.Sprintf("source: {files: raw/%s, format: lines}\noutput: out/%s\nstages:\n- retries: 0\n  run: |\n    %s\n", c.input, name, c.script))
		l.results(name, string(want))
	}
	l.pipeline(0, "run", "nul", "source: {files: raw/odd, format: lines}\noutput: out/nul\nstages: [{run: cat}]\n")
	l.pipeline(1, "run", "packed", "source: {files: raw/plain, format: lines}\noutput: out/packed\nstages: [{run: gzip -n, each: span}]\n").says("format: bytes", "0 results")
}

func TestAPipelineDoesNotJoinTwoHistoriesOfItsSource(t *testing.T) {
	l, daemon := pipelineLab(t)
	l.publishText("raw/n", "1\n")
	l.run(0, "stream seal raw/n")
	l.publishText("raw/n", "2\n")
	stages := map[string]string{"whole": "{run: cat, repeatable: false}", "items": "{run: cat, each: item}"}
	for name, stage := range stages {
		l.pipeline(0, "start", name, fmt.Sprintf("source: raw/n\noutput: out/%s\nstages: [%s]\n", name, stage))
		l.results(name, "1\n2\n")
		l.run(0, "pipeline stop "+name)
		l.run(0, "stream seal out/"+name)
	}
	daemon.signal(syscall.SIGKILL).exits(-1)
	l.remove("gems.state/streams")
	l.serve()
	l.publishText("raw/n", "101\n102\n")
	l.run(0, "stream close raw/n")
	for name := range stages {
		l.run(1, "pipeline run "+name+".yaml").says("has lost its records from position 1 on")
	}
}

func TestAPipelineTellsWhatItsQualityHasCost(t *testing.T) {
	l, _ := pipelineLab(t)
	l.publishText("raw/n", "15\n26\n37\n")
	l.run(0, "stream close raw/n")
	const text = "source: raw/n\noutput: out/%s\nquality: {detector: 'grep -c 5 || true', %s}\nstages: [{run: cat, each: %s}]\n"
	l.pipeline(2, "run", "whole", fmt.Sprintf(text, "whole", "latency: 1h", "stream")).says("each: item")
	l.pipeline(3, "run", "late", fmt.Sprintf(text, "late", "latency: 1ms", "batch")).says("2 dropped, 0 reduced and 1 later")
	l.pipeline(0, "run", "small", fmt.Sprintf(text, "small", "latency: 1h, reducer: cut -c1", "item")).says("0 dropped, 2 reduced and 0 later")
	l.run(0, "pipeline ls").says("2 dropped", "2 reduced")
	marked := l.run(0, "stream subscribe out/small --from start --annotate").stdout.String()
	l.expect(strings.Count(marked, `"reduced":true`) == 2, "two reduced results", marked)
}

func TestAPipelineNeedsItsSlotsAndCanLeaveARevokedNode(t *testing.T) {
	l := emptyLab(t)
	l.configure(nodesAt(l.freeAddress())+"rules: [{name: all, copies: 1}]\n", "a")
	l.run(0, "init")
	l.serve()
	l.join(0, "n1", l.invite("n1", "--site", "far"), "--stages", "1")
	l.startNode("n1")
	l.nodeBecomes("n1", client.NodeUp)
	l.publishText("raw/n", "1\n")
	// A node that seems down for a moment is waited for instead.
	tries := 0
	l.eventually("too few slots are refused", func() bool {
		defer l.run(anyExit, "pipeline rm tight")
		tries++
		text := fmt.Sprintf("source: raw/n\noutput: out/tight%d\non: n1\nstages: [{run: cat}, {run: cat, each: item}]\n", tries)
		return strings.Contains(l.pipeline(anyExit, "start", "tight", text).text(), "need 3 slots")
	})
	const text = "source: raw/n\noutput: out/n\non: %s\nstages: [{run: sed p, each: item}, {run: sed s/^/x/, each: item}]\n"
	l.pipeline(0, "start", "p", fmt.Sprintf(text, "n1"))
	l.results("p", "x1\nx1\n")
	l.run(0, "node revoke n1")
	l.publishText("raw/n", "2\n")
	l.pipeline(0, "start", "p", fmt.Sprintf(text, "gemsd"))
	l.results("p", "x1\nx1\nx2\nx2\n")
}

func TestARecordingLeavesTheDiskItsFreeSpace(t *testing.T) {
	l := emptyLab(t)
	l.configure("streams: {keep_free: 900TB}\n"+twoCopies, "a", "b")
	l.run(0, "init")
	l.serve()
	l.write("one", []byte("1\n"))
	l.run(0, "put one raw/one")
	l.pipeline(0, "start", "p", "source: {files: raw/one}\noutput: {folder: d/n}\nstages: [{run: cat, each: item}, {run: cat}]\n")
	l.eventually("it waits for room", func() bool { return strings.Contains(l.pipelineNamed("p").Trouble, "streams.keep_free") })
}

func TestALiveAwkKeepsItsStateWhenItMustStartToBuffer(t *testing.T) {
	l, _ := pipelineLab(t)
	l.publishText("raw/n", "a\n")
	l.pipeline(0, "start", "p", "source: raw/n\noutput: out/n\nstages:\n- {run: tr z '\\0', each: item, format: lines}\n- retries: 0\n  run: awk '{ print NR, length($0) }'\n")
	l.results("p", "1 1\n")
	l.publishText("raw/n", "azb\nc\n")
	l.run(0, "stream close raw/n")
	l.results("p", "1 1\n2 3\n3 1\n")
}

func TestAFolderPipelineStoresEachResultOnceThroughKills(t *testing.T) {
	l, daemon := pipelineLab(t)
	const count = 40
	l.publishText("raw/n", strings.Repeat("x\n", count))
	l.run(0, "stream close raw/n")
	l.pipeline(0, "start", "p", "source: raw/n\noutput: {folder: d/n}\nstages: [{run: od -N8 /dev/urandom, each: item}]\n")
	for step := range int64(3) {
		l.eventually("there are more results", func() bool {
			p := l.pipelineNamed("p")
			l.expect(p.State != client.PipelineFailed, "no failure", p.Trouble)
			return p.Written > step*count/4
		})
		daemon.signal(syscall.SIGKILL).exits(-1)
		daemon = l.serve()
	}
	l.run(0, "pipeline run p.yaml").says("40 results")
	listing := l.run(0, "ls d/n").omits("~").stdout.String()
	l.expect(strings.Count(listing, "0000000000") == count, "each result once", listing)
}
