package e2e

import (
	"bytes"
	"encoding/xml"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/slurmtest"
)

func TestRunReusesOnlyTheSameCommandParametersAndContents(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.write("in", []byte("first\n"))
	l.run(0, "put in raw/in")
	stamp := func(flags string) runs {
		return l.shell(0, "--in raw/in --out res/x "+flags, "cat raw/in >res/x; echo $K >>res/x; date +%N >>res/x; echo noted")
	}
	l.expect(!stamp("--meta K=1").Reused, "a first run")
	first := l.file("res/x")
	l.expect(stamp("--meta K=1").Reused && l.file("res/x").SHA256 == first.SHA256, "the same result again")
	l.run(0, "recipe log res/x").says("noted")
	l.lists("match K==1", "res/x")

	l.expect(!stamp("--meta K=2").Reused, "a run for another parameter")
	l.expect(stamp("--meta K=1").Reused && l.file("res/x").SHA256 == first.SHA256, "the earlier result back from its version")
	l.write("in", []byte("other\n"))
	l.run(0, "put --replace in raw/in")
	l.expect(!stamp("--meta K=1").Reused, "a run for other content")

	l.run(0, "mv res/x else/x")
	l.run(0, "meta set else/x patient=Smith")
	l.expect(stamp("--meta K=1").Reused && l.file("res/x").Meta == `{"K":1}`, "a moved result back, with only its parameters", l.file("res/x"))
	l.run(0, "rm res/x")
	l.expect(stamp("--meta K=1").Reused, "the result back from the trash")
	l.run(0, "get res/x x")
	l.expect(strings.HasPrefix(string(l.read("x")), "other\n1\n"), "the input and the parameter", string(l.read("x")))
}

func TestRunTakesFoldersAndNeverMixesTwoResults(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.fill(100, "data/one", "data/deep/two", "extra")
	l.must(os.Symlink("one", l.path("data/link")))
	l.must(os.Mkdir(l.path("data/empty"), 0o755))
	l.run(0, "put data raw/data")
	l.run(0, "put extra raw/extra")
	l.shell(0, "--in raw/data raw/extra --out res/copy res/extra", "cp -a raw/data res/copy && cp raw/extra res/extra")
	l.lists("ls -r res", "res/copy/deep/two", "res/copy/link", "res/copy/one", "res/extra")
	l.holds("res/copy/deep/two", l.read("data/deep/two"))

	l.shell(0, "--in raw/extra --out res/copy", "mkdir res/copy; cp raw/extra res/copy/one")
	l.lists("ls -r res", "res/copy/one", "res/extra")

	inside := func() runs { return l.shell(0, "--in raw/data --out raw/data/sum", "cat raw/data/one >raw/data/sum") }
	l.expect(!inside().Reused && inside().Reused, "an output inside its input folder to be reused")
}

func TestFailedRunStoresNothingButItsLog(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(100, "raw/in")
	before := l.snapshot("a")
	for script, cause := range map[string]string{
		"echo half >res/x; echo broke; exit 3": "status 3",
		"echo broke":                           `did not write "res/x"`,
		"echo broke; mkfifo res/x":             "FIFO",
		"echo broke; sleep 60":                 "time limit",
	} {
		run := l.shell(1, "--timeout 2s --in raw/in --out res/x", script).Runs[0]
		l.expect(strings.Contains(run.Error, cause), cause, run)
		id, _ := run.Recipe.MarshalText()
		l.run(0, "recipe log "+string(id)).says("broke")
	}
	l.expect(len(l.snapshot("a")) == len(before), "nothing new on the store")
	l.lists("ls -r", "raw/in")
}

func TestRunRefusesBadRequestsBeforeItRuns(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(100, "raw/in", "raw/kept")
	l.run(2, "run --in raw/in --out raw/in -- true").says("cycle")
	l.run(2, "run --in raw/in --out res/x true").says("--")
	l.run(2, "run --in raw/in -- true").says("--out")
	l.run(2, "run --in raw/in --out ../x -- true").says("..")
	l.run(2, "run --in raw/in --sweep K=1,2 --out res/x -- true").says("two runs would write")
	l.run(2, "run --in raw --sweep K=1,2 --out raw/{K} -- true").says("cycle")
	l.run(1, "run --in raw/none --out res/x -- true").says("raw/none", "not in the archive")
	l.run(1, "run --in raw/in --out raw/kept -- cp raw/in raw/kept").says("--replace")
	l.holds("raw/kept", l.read("raw/kept"))

	l.double("raw/in", "res/twice")
	l.run(2, "recipe add --in res/twice --out raw/in -- true").says("raw/in", "cycle")
}

func TestParametersStayText(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(100, "raw/in")
	const value = "$(echo run); `id` 'x'"
	l.run(0, "run --in raw/in --out res/x", "--meta", "K="+value, "--", "sh", "-c", `printf %s "$K" >res/x`)
	l.holds("res/x", []byte(value))
	l.run(2, "run --in raw/in --out res/y", "--sweep", "K="+value, "--", "sh", "-c", "echo {K} >res/y").says(`"$K"`)
	l.run(2, "run --in raw/in --out res/y", "--sweep", "K="+value, "--", "sh", "-c", "{K}").says(`"$K"`)
}

func TestOutputsThatCannotBeStoredAreKeptForTheNextRun(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(100, "raw/in", "res/taken")
	const script = "mkdir res; date +%s%N >res/taken"
	run := l.shell(1, "--in raw/in --out res", script).Runs[0]
	l.expect(strings.Contains(run.Error, "--replace"), "the name to be refused", run)
	again := l.shell(0, "--replace --in raw/in --out res", script).Runs[0]
	l.expect(again.Seconds == run.Seconds && again.Files == 1, "the first run's outputs", run, again)
}

func TestCommandCannotReachTheArchiveThroughItsOutputs(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(100, "raw/in")
	l.serve()
	l.shell(1, "--in raw/in --out res/x", "cat "+l.path("gems.state/catalog.db")+" >res/x")
	l.shell(1, "--in raw/in --out res/x", "ls "+l.path("a")+" >res/x")
	l.shell(1, "--in raw/in --out res/catalog.db", "rmdir res; ln -s "+l.path("gems.state")+" res")
	l.shell(0, "--in raw/in --out res/link", "ln -s "+l.path("gems.yaml")+" res/link")
	l.expect(l.file("res/link").Kind == client.KindLink, "a link to be stored as a link")
}

func TestRecipeAndLogStayWhereTheirInputsMay(t *testing.T) {
	const open = "rules: [{name: rest, copies: 2}]\n"
	const closed = "rules: [{name: clinic, match: [clinic/**], copies: 1, stores: [a]}, {name: rest, copies: 2}]\n"
	l := newLab(t, open, "a", "b")
	l.stock(100, "clinic/smith", "clinic/jones")
	l.shell(0, "--in clinic/smith --out res/early", "ls clinic; echo 1 >res/early")
	l.configure(closed, "a", "b")
	l.shell(0, "--in clinic --out res/late", "ls clinic; echo 2 >res/late")
	l.run(0, "repair")
	l.run(0, "gc --yes")
	l.noTrace("smith", "b")
	l.noTrace("jones", "b")
	l.run(0, "recipe log res/early").says("smith")
}

func TestLineageAsTextAndSVG(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.stock(100, "raw/in")
	l.double("raw/in", "mid/a")
	l.shell(0, "--in mid --out res/b", "cat mid/a >res/b # <&>")
	l.run(0, "lineage res/b").says("made by", "from mid", "with mid/a", "from raw/in")
	l.run(0, "lineage raw/in").says("read by", "into mid/a", "into res/b")
	l.run(0, "lineage mid/a --svg graph.svg")
	for parser := xml.NewDecoder(bytes.NewReader(l.read("graph.svg"))); ; {
		if _, err := parser.Token(); err != nil {
			l.expect(err == io.EOF, "well-formed SVG", err) //nolint:errorlint // the decoder returns it bare
			break
		}
	}
	l.expect(len(l.grep("res/b", "graph.svg")) == 1, "the drawing to name what was made")
}

func TestSlurmRunOutlivesBothControllers(t *testing.T) {
	l := emptyLab(t)
	cluster := slurmtest.Require(t)
	l.env = append(cluster.Env(), "PATH="+os.Getenv("PATH"))
	l.configure(evicting+"recipes: {executor: slurm, scratch: "+l.path("shared")+"}\n", "a", "b")
	l.run(0, "init")
	l.stock(1<<20, "raw/in")
	daemon := l.serve()
	const script = "sleep 3; cat raw/in raw/in >host/x"
	asker := l.start("gemsctl", "run --in raw/in --out host/x -- sh -c", script)
	l.eventually("the job runs", func() bool {
		queue, _ := cluster.Run("squeue", "--noheader", "--states=RUNNING")
		return strings.TrimSpace(queue) != ""
	})
	daemon.signal(syscall.SIGTERM).exits(0)
	asker.exits(1)
	l.must(cluster.RestartController())
	l.serve()
	l.eventually("the next gemsd has stored the output", func() bool { return l.run(anyExit, "ls host/x").code() == 0 })
	jobs, err := cluster.Run("squeue", "--noheader", "--states=all")
	l.expect(err == nil && strings.Count(jobs, "\n") <= 1, "one job in all", jobs, err)
	l.expect(l.shell(0, "--in raw/in --out host/x", script).Reused, "the result to be reused")
	l.holds("host/x", bytes.Repeat(l.read("raw/in"), 2))
}
