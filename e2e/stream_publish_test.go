package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
)

// publishAnswer is the JSON of `stream publish`.
type publishAnswer struct {
	Records        int  `json:"records"`
	EarlierRecords int  `json:"earlier_records"`
	Interrupted    bool `json:"interrupted"`
	Refused        []struct {
		Line   int `json:"line"`
		Offset int `json:"offset"`
	} `json:"refused"`
}

func (p *process) publishAnswer() (answer publishAnswer) {
	p.lab.Helper()
	p.lab.expect(json.Unmarshal([]byte(p.stdout.String()), &answer) == nil, "one JSON document", p)
	return answer
}

func (l *lab) publishFrom(input io.Reader, arguments string) *process {
	p := l.prepare("gemsctl", "stream publish "+arguments)
	p.cmd.Stdin = input
	return p.launch()
}

// openPublisher returns the end of its pipe.
func (l *lab) openPublisher(arguments string) (*process, *os.File) {
	output, input, err := os.Pipe()
	l.must(err)
	l.Cleanup(func() { _ = input.Close() })
	defer func() { _ = output.Close() }()
	return l.publishFrom(output, arguments), input
}

func (l *lab) publishedCount(name string) int {
	if streams := ask[[]client.Stream](l, 0, "stream ls"); len(streams) > 0 && string(streams[0].Name) == name {
		return int(streams[0].Records)
	}
	return 0
}

func (l *lab) awaitPublished(name string, count int) {
	l.Helper()
	l.eventually(fmt.Sprint(name, " has ", count, " records"), func() bool { return l.publishedCount(name) >= count })
}

func (l *lab) publishedIs(name, want string) {
	l.Helper()
	got := l.run(0, "stream subscribe --from start --no-follow "+name).stdout.String()
	if got != want {
		l.Fatalf("%s has %d bytes, %.200q; want %d, %.200q", name, len(got), got, len(want), want)
	}
}

func linesToPublish(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "reading %080d\n", i)
	}
	return text.String()
}

func TestPublishNamesWhatItLeavesOutAndGoesOn(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	l.publishFrom(nil, "raw/probe").exits(2).says("gemsd")
	l.serve()
	large := `{"frame":"` + strings.Repeat("x", client.MaxInline) + `"}`
	input := "\ufeff{\"T\":1}\r\n{\"T\":\r\n{\r\n  \"T\": 2\r\n}\r\n" + large
	p := l.publishFrom(strings.NewReader(input), "raw/probe --format json --meta room=b12 --json").exits(1).says("line 2 (offset 9)")
	answer := p.publishAnswer()
	l.expect(answer.Records == 3 && len(answer.Refused) == 1 && answer.Refused[0].Line == 2, "three records and a refusal", p)
	l.publishedIs("raw/probe", "{\"T\":1}\n{\"T\":2}\n"+large+"\n")
	l.run(0, "stream ls --json").says("b12")

	l.publishFrom(strings.NewReader("text\n"), "raw/probe").exits(1).says("not a JSON object")
	l.publishFrom(nil, "raw/probe --format lines").exits(2)
	l.publishFrom(nil, "other --once").exits(2).says("does not go with standard input")
	l.publishFrom(nil, "other --file a --watch a").exits(2).says("two sources")
	l.publishFrom(nil, "other --watch nowhere").exits(2).says("nowhere")
	l.publishFrom(nil, "other --watch a").exits(2).says("belongs to the archive")
	l.publishFrom(nil, "other --file nowhere --once").exits(1).says("nowhere")
	l.run(0, "stream ls").omits("other")

	frames := "\x00one\xff\xd9\x00two\xff\xd9"
	l.publishFrom(strings.NewReader(frames), `raw/frames --format bytes --landmark \xff\xd9`).exits(0).says("2 records")
	l.publishedIs("raw/frames", frames)
}

func TestPublishFlushesAtAnInterruptAndOutlastsGemsd(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	daemon := l.serve()
	p, input := l.openPublisher("probe --json")
	_, _ = io.WriteString(input, "one\n")
	l.awaitPublished("probe", 1)
	daemon.signal(syscall.SIGTERM).exits(0)
	p.logs("Waiting")
	_, _ = io.WriteString(input, "two\n")
	l.serve()
	l.awaitPublished("probe", 2)
	answer := p.signal(syscall.SIGINT).exits(1).publishAnswer()
	l.expect(answer.Records == 2 && answer.Interrupted, "two acknowledged records", p)
	l.publishedIs("probe", "one\ntwo\n")
}

func TestPublishRetriesANamedPipeWithoutDoublingIt(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	daemon := l.serve()
	const count = 60_000
	all := linesToPublish(0, count)
	p, input := l.openPublisher("probe --publisher night")
	_, _ = io.WriteString(input, all[:len(all)/3])
	daemon.signal(syscall.SIGKILL).exits(anyExit)
	l.serve()
	_, _ = io.WriteString(input, all[len(all)/3:len(all)*2/3+5])
	l.awaitPublished("probe", count/2)
	p.signal(syscall.SIGKILL).exits(anyExit)

	l.publishFrom(strings.NewReader(linesToPublish(1, count)), "probe --publisher night").exits(2).says("does not begin with")
	answer := l.publishFrom(strings.NewReader(all), "probe --publisher night --json").exits(0).publishAnswer()
	l.expect(answer.EarlierRecords >= count/2 && answer.EarlierRecords+answer.Records == count, "only the rest", answer)
	l.publishedIs("probe", all)
}

// publishThroughKills adds to a source in steps, each with its own mishap. add returns the text that the stream should gain.
func (l *lab) publishThroughKills(arguments string, recordsPerStep int, add func(step int) string) (output string) {
	l.Helper()
	var p *process
	daemon, want, steps := l.serve(), "", 0
	grow := func(meanwhile func()) {
		want, steps = want+add(steps), steps+1
		meanwhile()
		l.awaitPublished("probe", steps*recordsPerStep)
	}
	grow(func() { p = l.publishFrom(nil, "probe "+arguments) })
	for _, mishap := range []func(){
		func() {
			p.signal(syscall.SIGKILL).exits(anyExit)
			p = l.publishFrom(nil, "probe "+arguments)
		},
		func() {
			daemon.signal(syscall.SIGKILL).exits(anyExit)
			daemon = l.serve()
		},
		func() {
			first := p
			p = l.publishFrom(nil, "probe "+arguments)
			output += first.exits(1).says("The later one carries on").text()
		},
		func() {
			daemon.signal(syscall.SIGKILL).exits(anyExit)
			p.signal(syscall.SIGKILL).exits(anyExit)
			daemon = l.serve()
			p = l.publishFrom(nil, "probe "+arguments)
		},
	} {
		grow(mishap)
		// Only records that came after the mishap show that the publisher is connected.
		grow(func() {})
	}
	output += p.signal(syscall.SIGINT).exits(0).says("Acknowledged").text()
	l.publishFrom(nil, "probe --once "+arguments).exits(0).says("Acknowledged 0 records")
	l.publishedIs("probe", want)
	l.run(0, "stream seal probe")
	return output + daemon.signal(syscall.SIGTERM).exits(0).text()
}

func TestPublishFollowsAFileThroughKillsAndRotation(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	const perStep = 10_000
	l.publishThroughKills("--file probe.log", perStep, func(step int) string {
		if step == 3 || step == 7 {
			l.rename("probe.log", fmt.Sprint("probe.log-2027010", step))
		}
		text := linesToPublish(step*perStep, (step+1)*perStep)
		log, err := os.OpenFile(l.path("probe.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		l.must(err)
		_, err = log.WriteString(text)
		l.must(errors.Join(err, log.Close()))
		return text
	})
}

func TestPublishWatchesAFolderThroughKills(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	const perStep = 10
	l.publishThroughKills("--watch scope --settle 0 --poll 5ms", perStep, func(step int) (text string) {
		for i := range perStep {
			name := fmt.Sprintf("%d/%d.tif", 9-step, i)
			content := noise(name, 10+i/(perStep-1)*client.MaxInline)
			l.write("scope/.next/"+name[2:], content)
			text += string(content)
		}
		l.rename("scope/.next", fmt.Sprint("scope/", 9-step))
		return text
	})
	l.expect(len(ask[[]client.File](l, 0, "ls probe/files")) == 9, "each large file stored once")
}

func TestPublishPollsAURLThroughKillsAndKeepsItsSecrets(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	var body atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password != "hunter2" || req.FormValue("key") != "hunter2" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, body.Load().(string))
	}))
	l.Cleanup(server.Close)
	l.env = append(l.env, "BUOY_KEY=hunter2")
	address := strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/latest?key=${BUOY_KEY}"
	output := l.publishThroughKills("--poll 20ms --url "+address, 1, func(step int) string {
		body.Store(fmt.Sprint("wave ", step))
		return body.Load().(string)
	})
	l.expect(!strings.Contains(output, "hunter2"), "no secret in the output", output)
	l.noTrace("hunter2", "a", "b", "gems.state")
}

func TestBinaryInputMakesNoStreamOfLines(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.serve()
	input := strings.Repeat("header\r\n", 100) + "\x00\r\n"
	l.publishFrom(strings.NewReader(input), "raw").exits(2).says("--format bytes")
	l.publishFrom(strings.NewReader(input), "raw --format bytes").exits(0)
	l.expect(l.run(0, "stream subscribe raw --no-follow").stdout.String() == input, "the same bytes")
	l.publishFrom(strings.NewReader(input), "text --format lines").exits(0)
	l.publishFrom(strings.NewReader(input), "text").exits(0)
}

func TestAPipelineNumbersTheVersionsOfAWatchedFile(t *testing.T) {
	l, _ := pipelineLab(t)
	for _, state := range []string{"open", "shut", "open"} {
		l.write("w/valve.txt", []byte(state))
		l.run(0, "stream publish raw/w --watch w --once --settle 0")
	}
	l.run(0, "stream close raw/w")
	l.pipeline(0, "run", "p", "source: {stream: raw/w}\nstages: [{run: cat, each: item}]\noutput: {folder: out}\n")
	l.run(0, "ls out").says("valve.txt", "valve~1.txt", "valve~2.txt")
}
