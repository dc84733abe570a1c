package e2e

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// transcript is output that can be read while it is written.
type transcript struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.String()
}

// process is one run of a program.
type process struct {
	lab            *lab
	cmd            *exec.Cmd
	stdout, stderr transcript
	ended          chan struct{}
}

// start runs a program with the words of line, and then verbatim, as its arguments.
func (l *lab) start(program, line string, verbatim ...string) *process {
	return l.prepare(program, line, verbatim...).launch()
}

func (l *lab) prepare(program, line string, verbatim ...string) *process {
	p := &process{lab: l, ended: make(chan struct{})}
	p.cmd = exec.Command(filepath.Join(scratch, program), append(strings.Fields(line), verbatim...)...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = l.dir, &p.stdout, &p.stderr
	p.cmd.Env = slices.Concat([]string{"HOME=" + l.dir, "TMPDIR=" + l.dir, "GEMS_CONFIG=" + l.path(l.config)}, l.env)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: l.user}
	return p
}

func (p *process) launch() *process {
	p.lab.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // exits looks at how it ended
		close(p.ended)
	}()
	p.lab.Cleanup(func() { p.signal(syscall.SIGKILL).exits(anyExit) })
	return p
}

// run runs gemsctl, and checks its exit code.
func (l *lab) run(exit int, line string, verbatim ...string) *process {
	l.Helper()
	return l.start("gemsctl", line, verbatim...).exits(exit)
}

// ask is run with --json.
func ask[T any](l *lab, exit int, line string, verbatim ...string) (reply T) {
	l.Helper()
	p := l.run(exit, "--json "+line, verbatim...)
	if err := json.Unmarshal([]byte(p.stdout.String()), &reply); err != nil {
		l.Fatalf("%s\nis not one JSON document: %v", p, err)
	}
	return reply
}

func (p *process) signal(s syscall.Signal) *process {
	_ = p.cmd.Process.Signal(s) // it may have ended
	return p
}

// code is -1 for a process that a signal ended.
func (p *process) code() int { return p.cmd.ProcessState.ExitCode() }

func (p *process) exits(code int) *process {
	p.lab.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		<-p.signal(syscall.SIGQUIT).ended
		p.lab.Fatalf("%s\nhung", p)
	}
	if code != anyExit && p.code() != code || strings.Contains(p.text(), "\ngoroutine ") {
		p.lab.Fatalf("%s\nexited with %d, want %d", p, p.code(), code)
	}
	return p
}

func (p *process) text() string { return p.stdout.String() + p.stderr.String() }

func (p *process) String() string {
	return fmt.Sprintf("%s %q\n%s", filepath.Base(p.cmd.Path), p.cmd.Args[1:], p.text())
}

// says checks that the output has every phrase.
func (p *process) says(phrases ...string) *process {
	p.lab.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(p.text(), phrase) {
			p.lab.Errorf("%s\ndoes not say %q", p, phrase)
		}
	}
	return p
}

// omits checks that the output has none of the phrases.
func (p *process) omits(phrases ...string) *process {
	p.lab.Helper()
	for _, phrase := range phrases {
		if strings.Contains(p.text(), phrase) {
			p.lab.Errorf("%s\nshould not say %q", p, phrase)
		}
	}
	return p
}

// logs waits for a phrase in the output.
func (p *process) logs(phrase string) *process {
	p.lab.Helper()
	p.lab.eventually("the log says "+phrase, func() bool {
		select {
		case <-p.ended:
			p.lab.expect(strings.Contains(p.text(), phrase), phrase+" before the end", p)
		default:
		}
		return strings.Contains(p.text(), phrase)
	})
	return p
}

// serve starts gemsd, and waits until it is ready.
func (l *lab) serve() *process {
	l.Helper()
	daemon := l.start("gemsd", "--config "+l.config)
	l.Cleanup(func() {
		if l.Failed() {
			l.Logf("%.6000s", daemon)
		}
	})
	return daemon.logs(`"ready"`)
}
