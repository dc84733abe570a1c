package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

// runningSum keeps state, so any record that is lost or repeated shows in all that follow.
const runningSum = `awk '{ sum += $1; print $1, sum }'`

func (l *lab) publishText(stream, text string, flags ...string) {
	l.Helper()
	p := l.prepare("gemsctl", "stream publish "+stream, flags...)
	p.cmd.Stdin = strings.NewReader(text)
	p.launch().exits(0)
}

// pipeline gives a file with this text to a subcommand.
func (l *lab) pipeline(exit int, verb, name, text string) *process {
	l.Helper()
	l.write(name+".yaml", []byte(text))
	return l.run(exit, "pipeline "+verb+" "+name+".yaml")
}

func (l *lab) pipelineNamed(name string) client.Pipeline {
	l.Helper()
	return ask[[]client.Pipeline](l, 0, "pipeline ls "+name)[0]
}

// results waits for a pipeline to have made so many, and checks them all.
func (l *lab) results(name, want string) {
	l.Helper()
	var p client.Pipeline
	count := strings.Count(want, "\n")
	l.eventually("the results of "+name+" are in", func() bool {
		p = l.pipelineNamed(name)
		l.expect(p.State != client.PipelineFailed, "no failure", p.Trouble)
		return p.Written >= int64(count) || p.State == client.PipelineDone
	})
	got := l.run(0, fmt.Sprintf("stream subscribe %s --from start --count %d", p.Output, count)).stdout.String()
	l.expect(got == want && p.Written == int64(count), "other results", p.Written, got, want)
}

// counter publishes numbers, and knows what runningSum makes of them.
type counter struct {
	*lab
	last, sum int
	want      string
}

func (c *counter) add(count int) {
	c.Helper()
	var text string
	for range count {
		c.last++
		c.sum += c.last
		text, c.want = text+fmt.Sprintln(c.last), c.want+fmt.Sprintln(c.last, c.sum)
	}
	c.publishText("raw/n", text)
}

// stageProcesses lists the descendants of a daemon that run a program.
func stageProcesses(pid int, program string) (found []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			if name, _ := os.ReadFile("/proc/" + child + "/comm"); strings.Contains(string(name), program) {
				found = append(found, pid)
			} else {
				found = append(found, stageProcesses(pid, program)...)
			}
		}
	}
	return found
}

func pipelineLab(t *testing.T) (*lab, *process) {
	l := newLab(t, twoCopies, "a", "b")
	return l, l.serve()
}

func TestThePipelineExamplesRunAndKeepTheirLineageThroughARecovery(t *testing.T) {
	l, daemon := pipelineLab(t)
	l.must(os.CopyFS(l.path("examples"), os.DirFS("../examples/pipeline")))
	if _, err := os.Stat("/usr/bin/jq"); err != nil {
		l.write("examples/hot.yaml", bytes.Replace(l.read("examples/hot.yaml"), []byte("jq .T"), []byte("grep -o '[0-9][0-9]*'"), 1))
	}
	l.publishText("raw/probe", "{\"T\":290}\n{\"T\":310}\n")
	l.run(0, "pipeline start examples/hot.yaml")
	l.results("hot", "1 310 310\n")
	l.publishText("raw/probe", "{\"T\":299}\n{\"T\":330}\n")
	l.results("hot", "1 310 310\n2 330 320\n")
	l.run(0, "stream close raw/probe")
	l.run(0, "pipeline run examples/hot.yaml").says("done", "2 results")

	l.write("tables/one.txt", []byte("10\n9\n"))
	l.write("tables/deep/it's $(two).txt", []byte("3\n1\n2\n"))
	l.run(0, "put tables raw/tables")
	l.run(0, "pipeline run examples/pack.yaml").omits("nothing ran")
	l.run(0, "pipeline run examples/pack.yaml").says("nothing ran")
	l.run(0, "get derived/tables packed")
	unpacked, err := gzip.NewReader(bytes.NewReader(l.read("packed/deep/it's $(two).txt.gz")))
	l.must(err)
	sorted, _ := io.ReadAll(unpacked)
	l.expect(string(sorted) == "1\n2\n3\n" && l.exists("packed/one.txt.gz"), "sorted tables", sorted)

	traced := func() {
		l.run(0, "lineage derived/hot").says("made by: pipeline hot", "from raw/probe")
		l.run(0, "lineage derived/hot/0000000000000000.txt").says("sealed from derived/hot", "from raw/probe")
		l.run(0, "lineage raw/probe").says("read by: pipeline hot", "into derived/hot")
		l.run(0, "lineage derived/tables/one.txt.gz").says("made by: pipeline pack", "from raw/tables/one.txt").omits("two")
		l.run(0, "lineage raw/tables/deep").says("two).txt.gz").omits("one.txt")
		l.run(0, "lineage raw/tables/one.txt --svg graph.svg")
		l.expect(bytes.Contains(l.read("graph.svg"), []byte("one.txt.gz")), "the result in the drawing")
	}
	traced()
	daemon.signal(syscall.SIGTERM).exits(0)
	l.remove("gems.state")
	l.run(0, "recover")
	traced()
	l.expect(len(ask[[]client.Pipeline](l, 0, "pipeline ls")) == 0, "no pipeline from the stores")
}

func TestOrdinaryFiltersAreLiveAndFindingNothingIsNoFailure(t *testing.T) {
	l, _ := pipelineLab(t)
	l.publishText("raw/words", "apple\nplum\n")
	for name, stage := range map[string]string{
		"piped": `{run: "awk '{ print $1 }' | grep pp | sed s/a/A/"}`,
		"items": `{run: "sed s/a/A/ | grep -E 'pp|qq'", each: item}`,
		"batch": `{run: [grep, pp], each: batch, copies: 2}, {run: "tr a A >/dev/stdout"}`,
	} {
		l.pipeline(0, "start", name, fmt.Sprintf("source: raw/words\noutput: out/%s\nstages: [%s]\n", name, stage))
		l.results(name, "Apple\n")
	}
	l.pipeline(0, "run", "none", "source: {stream: raw/words, to: now}\noutput: out/none\nstages: [{run: grep pear}]\n").says("0 results")
	l.pipeline(1, "run", "false", "source: raw/words\noutput: out/false\nstages: [{run: exit 1, each: item}]\n").says("position 0", "status 1")
	l.pipeline(2, "start", "used", "source: raw/words\noutput: out/none\nstages: [{run: cat}]\n").says("choose a new one")
}

func TestAFailingItemStopsThePipelineOrIsSetAside(t *testing.T) {
	l, _ := pipelineLab(t)
	l.publishText("raw/n", "1\n2\n3\n4\n")
	const text = "source: {stream: raw/n, to: now}\noutput: out/n\nstages:\n- each: item\n  copies: 3\n  retries: 1\n" +
		"  run: 'read n; echo $n; [ $n != 3 ] || { echo bad number >&2; exit 7; }'\n"
	l.pipeline(1, "run", "picky", text).says(`position 2 of "raw/n"`, "status 7", "bad number", "2 results")
	l.pipeline(1, "run", "picky", text+"  on_failure: set_aside\n").says("1 set aside")
	l.results("picky", "1\n2\n4\n")
	l.run(0, "pipeline log picky").says("trying", "bad number", "1 item from position 2 of raw/n")
	l.pipeline(1, "run", "slow", "source: {stream: raw/n, to: 1}\noutput: out/slow\nstages: [{run: sleep 600, timeout: 200ms, retries: 0}]\n").says("no progress")
	l.run(0, "pipeline rm slow")
	l.run(1, "pipeline log slow").says("no pipeline")
}

func TestAStatefulStageOutlivesItsProcessesAndGemsd(t *testing.T) {
	l, daemon := pipelineLab(t)
	c := &counter{lab: l}
	c.add(20)
	l.pipeline(0, "start", "sum", "source: raw/n\noutput: out/sum\nstages:\n- {run: cat, each: batch, copies: 2}\n- run: |\n    "+runningSum+" | cat\n- {run: cat, each: batch}\n")
	both := func() (pids []int) {
		l.eventually("the stage has its standby", func() bool { pids = stageProcesses(daemon.cmd.Process.Pid, "awk"); return len(pids) == 2 })
		return pids
	}
	l.results("sum", c.want)
	// Of the two, one leads.
	for _, pid := range both() {
		l.must(syscall.Kill(pid, syscall.SIGSTOP))
		c.add(5)
		l.results("sum", c.want)
		l.must(syscall.Kill(pid, syscall.SIGCONT))
	}
	for _, pid := range both() {
		l.must(syscall.Kill(pid, syscall.SIGKILL))
	}
	c.add(5)
	l.results("sum", c.want)
	for range 2 {
		c.add(500)
		daemon.signal(syscall.SIGKILL).exits(-1)
		daemon = l.serve()
	}
	l.run(0, "pipeline stop sum")
	c.add(5)
	l.run(0, "pipeline resume sum")
	l.results("sum", c.want)
}

func TestAStageThatDoesNotRepeatItselfIsNotSpliced(t *testing.T) {
	l, _ := pipelineLab(t)
	l.publishText("raw/n", "1\n")
	const text = "source: raw/n\noutput: out/n\nstages:\n- run: while read n; do echo $n $(od -An -N8 -tx8 /dev/urandom); done\n"
	l.pipeline(0, "start", "dice", text)
	l.eventually("there is a result", func() bool { return l.pipelineNamed("dice").Written == 1 })
	l.run(0, "pipeline stop dice")
	l.publishText("raw/n", "2\n")
	l.run(0, "stream close raw/n")
	l.pipeline(1, "run", "dice", text).says("repeatable: false")
	l.pipeline(0, "run", "dice", text+"  repeatable: false\n").says("2 results")
}

func TestTriggersRangesAndCollectionsChooseWhatAPipelineReads(t *testing.T) {
	l, _ := pipelineLab(t)
	l.publishText("raw/a", "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n{\"n\":1}\n{\"n\":5}\n")
	l.publishText("raw/b", "x\ny\n")
	l.pipeline(0, "run", "fired", "source: {stream: raw/a, to: 4}\ntrigger: n > 2\nquality: {latency: 1h}\noutput: out/fired\nstages: [{run: cat, each: batch}]\n")
	l.results("fired", "{\"n\":3}\n{\"n\":1}\n")
	l.pipeline(0, "start", "spell", "source: raw/a\ntrigger: {when: n == 5, for: 100ms}\noutput: out/spell\nstages: [{run: wc -l, each: span}]\n")
	l.results("spell", "1\n")
	l.pipeline(0, "run", "sizes", "source: {streams: [raw/b, raw/a]}\noutput: out/sizes\nstages: [{run: 'wc -l <{in}', each: span, copies: 2}]\n")
	l.results("sizes", "2\n5\n")
	l.write("big/one", bytes.Repeat([]byte("0123456\n"), 10<<17))
	l.run(0, "put big raw/big")
	l.pipeline(0, "run", "big", "source: {files: raw/big}\noutput: {folder: out/big}\nstages: [{run: 'cp {in} {out}', each: item}, {name: all, run: 'cat {in}/* >{out}'}]\n")
	l.run(0, "get out/big/all all")
	l.expect(bytes.Equal(l.read("all"), l.read("big/one")), "the same bytes")
	l.pipeline(0, "start", "lazy", "source: raw/b\non_demand: true\noutput: out/lazy\nstages: [{run: cat}]\n").says("when someone subscribes")
	l.run(0, "stream subscribe out/lazy --from start --count 2").says("x\ny\n")
}

func TestAPipelineKeepsToItsOwnersRights(t *testing.T) {
	l := emptyLab(t)
	l.configure(fmt.Sprintf("listen: '%s'\n", l.freeAddress())+twoCopies, "a", "b")
	l.run(0, "init")
	s := l.serveRemotely()
	l.publishText("clinic/n", "1\n")
	l.publishText("ann/n", "1\n")
	l.pipeline(0, "run", "private", "source: {stream: clinic/n, to: now}\noutput: ann/from-clinic\nstages: [{run: cat}]\n")
	ann := s.visitor("ann", "--rights write --run --path ann")
	ann.pipeline(1, "start", "peek", "source: clinic/n\noutput: ann/peek\nstages: [{run: cat}]\n").says("clinic")
	ann.run(1, "pipeline log private").says("no pipeline")
	ann.run(0, "lineage ann/from-clinic").says("not shown").omits("clinic/n")
	ann.pipeline(0, "start", "mine", "source: ann/n\noutput: ann/mine\nstages: [{run: cat}]\n")
	ann.run(0, "pipeline ls").says("mine").omits("private")
	l.run(0, "token revoke ann")
	l.eventually("the pipeline has lost its rights", func() bool { return l.pipelineNamed("mine").State == client.PipelineFailed })
	l.run(0, "status").says("1 pipeline has failed")
}

func TestStagesRunOnNodesThatAllowItAndOutliveThem(t *testing.T) {
	l := emptyLab(t)
	l.configure("site: a\n"+nodesAt(l.freeAddress())+"rules: [{name: clinic, match: ['clinic/**'], copies: 1, stores: [a]}, {name: all, copies: 1}]\n", "a")
	l.run(0, "init")
	l.serve()
	nodes := map[string]*process{}
	for name, flags := range map[string][]string{"n1": {"--stages", "8"}, "n2": {"--stages", "8"}, "n3": {"--stages", "8"}, "shy": nil} {
		l.join(0, name, l.invite(name, "--site", "far"), flags...)
		nodes[name] = l.startNode(name)
		l.nodeBecomes(name, client.NodeUp)
	}
	c := &counter{lab: l}
	c.add(10)
	l.publishText("clinic/n", "1\n")
	// A node that seems down for a moment is waited for instead.
	l.eventually("a node that has not opted in is refused", func() bool {
		defer l.run(anyExit, "pipeline rm shy")
		return strings.Contains(l.pipeline(anyExit, "start", "shy", "source: raw/n\noutput: out/shy\nstages: [{run: cat, on: shy}]\n").text(), "its owner has not set stages")
	})
	l.pipeline(2, "start", "no", "source: clinic/n\noutput: out/no\nstages: [{run: cat, on: far}]\n").says("rule clinic")

	l.write("sum", []byte("#!/bin/sh\nexec "+runningSum+"\n"))
	l.run(0, "put sum tools/sum")
	l.pipeline(0, "start", "sum", "source: raw/n\noutput: out/sum\non: far\nstages:\n- {name: near, run: cat, each: batch, on: any, reduces: true}\n"+
		"- {name: add, run: [sum], tools: tools/sum}\n- {name: pass, run: cat}\n- {name: spread, run: cat, each: batch, copies: 3}\n")
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		l.results("sum", c.want)
		hosts := l.pipelineNamed("sum").Hosts
		l.expect(hosts["near"] == "gemsd" && hosts["pass"] == hosts["add"] && slices.Contains([]string{"n1", "n2", "n3"}, hosts["add"]), "stages in their places", hosts)
		nodes[hosts["add"]].signal(signal)
		c.add(100)
	}
	l.results("sum", c.want)
}
