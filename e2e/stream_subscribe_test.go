package e2e

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gems-archive/gems/client"
)

// pour publishes lines, and returns once they are acknowledged.
func (l *lab) pour(nameAndFlags string, lines ...string) {
	l.Helper()
	p := l.prepare("gemsctl", "stream publish "+nameAndFlags)
	p.cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	p.launch().exits(0)
}

// printsLines checks all that a process has written to stdout.
func (p *process) printsLines(want ...string) *process {
	p.lab.Helper()
	got := strings.FieldsFunc(p.stdout.String(), func(r rune) bool { return r == '\n' })
	p.lab.expect(slices.Equal(got, want), fmt.Sprintf("the lines %q", want), p)
	return p
}

// probeLines are JSON lines in which n counts and T is ten times that.
func probeLines(from, to int) (lines []string) {
	for n := from; n < to; n++ {
		lines = append(lines, fmt.Sprintf(`{"n":%d,"probe":{"T":%d}}`, n, 10*n))
	}
	return lines
}

func (l *lab) placeOf(name string) int64 {
	for _, s := range ask[[]client.Subscription](l, 0, "stream subscription ls") {
		if s.Name == name {
			return s.Cursor.Position
		}
	}
	return -1
}

func TestSubscribeChoosesWhereToBeginAndWhatToSee(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.run(2, "stream subscribe probe").says("gemsd")
	l.serve()
	l.run(1, "stream subscribe probe --no-follow").says("probe")
	l.run(2, "stream subscribe probe --where", "n >").says("column 4")
	early := l.start("gemsctl", "stream subscribe probe --count 6").logs("Waiting for the stream")
	all := probeLines(0, 6)
	l.pour("probe", all[:3]...)
	l.run(0, "stream seal probe")
	l.pour("probe", all[3:]...)
	early.exits(0).printsLines(all...)

	l.run(0, "stream subscribe probe --from 2 --count 2").printsLines(all[2:4]...)
	l.run(0, "stream subscribe probe --from 1h --no-follow").printsLines(all...)
	l.run(0, "stream subscribe probe --from now --no-follow").printsLines()
	l.run(0, "stream subscribe probe --no-follow --fields position,probe.T --where", "probe.T >= 20 && n != 4").
		printsLines(`{"position":2,"probe.T":20}`, `{"position":3,"probe.T":30}`, `{"position":5,"probe.T":50}`)
	l.run(0, "stream subscribe probe --no-follow --every 300d").printsLines(all[0])
	l.run(0, "stream subscribe probe --no-follow --window 300d --aggregate mean(probe.T),max(n)").says(`"count":6,"mean_probe.T":25,"max_n":5}`)
	records := ask[[]struct {
		Position int64  `json:"position"`
		Text     string `json:"text"`
	}](l, 0, "stream subscribe probe --from 4 --count 2")
	l.expect(len(records) == 2 && records[1].Position == 5 && records[1].Text == all[5], "two annotated records", records)

	// Nothing follows the records, so only the clock can close their windows.
	l.run(0, "stream subscribe probe --from 5 --window 1s --count 1").says(`"count":1}`)
}

func TestANamedSubscriptionResumesAndIsItsOwnersAlone(t *testing.T) {
	l := newLab(t, "listen: 127.0.0.1:0\n", "a", "b")
	s := l.serveRemotely()
	const resume = "stream subscribe probe --name log"
	l.start("gemsctl", resume).logs("Waiting for the stream").signal(syscall.SIGKILL).exits(anyExit)
	all := probeLines(0, 9)
	l.pour("probe", all[:5]...)
	l.run(0, resume+" --count 2").printsLines(all[:2]...)
	l.start("gemsctl", resume).logs(all[4]).signal(syscall.SIGINT).exits(0).printsLines(all[2:5]...)

	ann := s.visitor("ann", "--rights read")
	ann.run(0, resume+" --from start --count 1").printsLines(all[0])
	ann.run(1, "stream subscription ls --all").says("admin")
	owner := ask[[]client.Subscription](l, 0, "stream subscription ls")[0].Owner
	ann.run(1, "stream subscription rm probe log --owner", owner).says("admin")
	l.expect(ann.placeOf("log") == 1 && l.placeOf("log") == 5, "a place for each caller")

	killed := l.start("gemsctl", resume)
	l.pour("probe", all[5:7]...)
	l.eventually("the place is saved meanwhile", func() bool { return l.placeOf("log") == 7 })
	killed.signal(syscall.SIGKILL).exits(anyExit)
	l.pour("probe", all[7:]...)
	s.daemon.signal(syscall.SIGKILL).exits(anyExit)
	l.serve()
	l.run(0, resume+" --no-follow").printsLines(all[7:]...)

	l.run(0, "stream subscription rm probe log --dry-run").says("Would remove")
	l.run(0, "stream subscription rm probe log")
	l.run(0, "stream subscription ls --all").says("token ann").omits(owner + " ")
}

func TestSubscribeWritesFilesAndEndsQuietlyAtAClosedPipe(t *testing.T) {
	l := newLab(t, "", "a", "b")
	l.serve()
	files := map[string][]byte{"a $(b).dat": []byte("small\x1b[2J"), "b.dat": bytes.Repeat([]byte("large"), client.MaxInline)}
	for name, data := range files {
		l.write("incoming/"+name, data)
	}
	l.start("gemsctl", "stream publish camera --watch incoming --settle 100ms")
	for range 2 {
		saved := strings.Fields(l.run(0, "stream subscribe camera --from start --count 2 --out frames").stdout.String())
		l.expect(len(saved) == 2 && strings.HasPrefix(saved[0], "frames/000000000000-"), "two files in order", saved)
		for _, path := range saved {
			want := map[string][]byte{"a___b_.dat": files["a $(b).dat"], "b.dat": files["b.dat"]}[path[len("frames/000000000000-"):]]
			l.expect(want != nil && bytes.Equal(l.read(path), want), "the published bytes in "+path)
		}
	}
	printed := l.run(0, "stream subscribe camera --no-follow --where", "size > 100").stdout.String()
	l.expect(printed == string(files["b.dat"]), "the large record's bytes alone", len(printed))

	l.pour("probe", "only")
	out, in, err := os.Pipe()
	l.must(err)
	head := l.prepare("gemsctl", "stream subscribe probe --from start")
	head.cmd.Stdout = in
	head.launch()
	l.must(in.Close())
	line, err := bufio.NewReader(out).ReadString('\n')
	l.expect(err == nil && line == "only\n", "the line", line, err)
	l.must(out.Close())
	l.expect(head.exits(0).text() == "", "no complaint", head)
}

func TestQualityRunsConfinedCommandsAndReportsAMiss(t *testing.T) {
	l := newLab(t, "listen: 127.0.0.1:0\n", "a", "b")
	s := l.serveRemotely()
	l.pour("sky", "star one", "void two", "crash three", "void four")
	const within, detector = "stream subscribe sky --no-follow --latency 1h", `read line; case $line in star*) echo 1;; void*) echo 0;; *) exit 1;; esac`
	l.run(0, within+" --detector", detector).printsLines("star one", "crash three").says("detector failed on record 2", "2 dropped")
	l.run(0, within+" --min-arriving 75% --detector", detector).printsLines("star one", "void two", "crash three")
	l.run(0, within+" --detector", detector, "--reducer", "cut -c1-2").printsLines("star one", "[reduced] vo", "crash three", "[reduced] vo")
	l.run(0, within+" --detector", "echo 0", "--reducer", "head -c2 "+l.path(l.config)).
		printsLines("star one", "void two", "crash three", "void four").says("reducer failed")

	// The records are older than this bound already.
	const late = "stream subscribe sky --from start --latency 1ms"
	l.run(3, late+" --count 1").printsLines("star one").says("is not being kept")
	l.run(3, late+" --no-follow --min-whole 50% --reducer", "cut -c1-2").printsLines("star one", "[reduced] vo", "crash three", "[reduced] vo")

	ann := s.visitor("ann", "--rights write")
	ann.run(1, within+" --detector", "echo 1").says("run right")
	ann.run(0, within+" --count 2").printsLines("star one", "void two")
}

func (l *lab) triggerNamed(name string) client.Trigger {
	triggers := ask[[]client.Trigger](l, 0, "stream trigger ls --all")
	return triggers[slices.IndexFunc(triggers, func(t client.Trigger) bool { return t.Name == name })]
}

func TestTriggersActOnceAcrossRestartsWithTheirOwnersRights(t *testing.T) {
	l, pager := pagedLab(t, "1h", "listen: 127.0.0.1:0\n", "a", "b")
	s := l.serveRemotely()
	ann := s.visitor("ann", "--rights write --run --path lab")
	const note = " --where hot --param who --out lab/notes/{position}.txt -- sh -c"
	ann.run(1, "stream trigger add lab/probe far --out elsewhere/x -- true").says("may not")
	ann.run(2, "stream trigger add lab/probe bad"+note, "echo {who}").says("$who")
	ann.run(0, "stream trigger add lab/probe note"+note, `printf %s "$who" > lab/notes/$position.txt`)
	l.run(0, "stream trigger add lab/probe alarm --where hot --quiet 1h --notify hot")

	l.pour("lab/probe", `{"hot":false}`, `{"hot":true,"who":"$(exit 1); x"}`, `{"hot":true}`)
	l.eventually("both matches are dealt with", func() bool { return l.triggerNamed("note").Matches == 2 })
	l.holds("lab/notes/1.txt", []byte("$(exit 1); x"))
	l.run(0, "stream trigger ls --all").says(`record 2: it has no field "who"`)
	pager.hears("triggered trigger alarm of " + l.triggerNamed("alarm").Owner + " on lab/probe")
	l.eventually("the notification is recorded", func() bool { return !l.triggerNamed("alarm").Acted.IsZero() })

	s.daemon.signal(syscall.SIGKILL).exits(anyExit)
	l.serve()
	l.pour("lab/probe", `{"hot":true,"who":"bob"}`)
	l.eventually("the next match is dealt with", func() bool {
		return l.triggerNamed("note").Cursor.Position == 4 && l.triggerNamed("alarm").Cursor.Position == 4
	})
	note4, alarm := l.triggerNamed("note"), l.triggerNamed("alarm")
	l.expect(note4.Matches == 3 && note4.Failures == 1 && alarm.Matches == 3 && alarm.Untold > 0, "three matches each", note4, alarm)
	pager.hears()

	l.run(0, "token revoke ann")
	l.pour("lab/probe", `{"hot":true,"who":"eve"}`)
	l.eventually("the trigger waits", func() bool { return strings.Contains(l.triggerNamed("note").Trouble, "revoked") })
	l.lists("ls -r lab/notes", "lab/notes/1.txt", "lab/notes/3.txt")
	l.run(0, "stream trigger rm lab/probe note --owner", "token ann")
	l.run(0, "stream trigger ls --all").omits("token ann")
}
