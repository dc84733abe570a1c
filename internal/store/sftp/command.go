package sftp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mattn/go-shellwords"
)

// commandOptions follow the user's own words, and win over ssh's configuration files.
var commandOptions = []string{
	"-T", "-oBatchMode=yes", "-oStrictHostKeyChecking=yes", "-oNoHostAuthenticationForLocalhost=no",
	"-oConnectTimeout=30", "-oServerAliveInterval=15",
	// A shared connection is used if there is one, but must not end with a call of ours.
	"-oControlMaster=no",
	"-oClearAllForwardings=yes", "-oForwardAgent=no", "-oForwardX11=no", "-oPermitLocalCommand=no", "-oRemoteCommand=none",
}

// program is a login by ssh_command. Each stream is a process of its own.
type program struct {
	options Options
	words   []string
}

func newProgram(o Options) (program, error) {
	parser := shellwords.NewParser()
	parser.ParseEnv, parser.ParseBacktick = false, false
	words, err := parser.Parse(o.SSHCommand)
	if err != nil || parser.Position >= 0 || len(words) == 0 {
		return program{}, errors.New("ssh_command is not a program and its arguments; no shell runs it, so close its quotes and quote any of ; & | < > ( )")
	}
	if regexp.MustCompile(`(?i)StrictHostKeyChecking[\s="]+(no|off|false|accept-new)`).MatchString(strings.Join(words, " ")) {
		return program{}, errors.New("ssh_command turns StrictHostKeyChecking off; remove that, and accept the server's key by logging in once with ssh")
	}
	words = append(words, commandOptions...)
	if o.User != "" {
		words = append(words, "-l", o.User)
	}
	if o.port != "" {
		words = append(words, "-p", o.port)
	}
	if o.IdentityFile != "" {
		words = append(words, "-i", o.IdentityFile, "-oIdentitiesOnly=yes")
	}
	if o.KnownHosts != "" {
		words = append(words, "-oUserKnownHostsFile=\""+strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace(o.KnownHosts)+"\"")
	}
	return program{o, words}, nil
}

func (p program) dial(context.Context) (login, error) { return p, nil }

// distant is false, since two runs of ssh may reach two nodes behind one name.
func (p program) distant() bool { return false }

func (p program) start(ctx context.Context, command string) (stream, error) {
	target := []string{"--", p.options.host, command}
	if command == "" {
		target = []string{"-s", "--", p.options.host, "sftp"}
	}
	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, p.words[0], slices.Concat(p.words[1:], target)...)
	// With no terminal and no askpass, not even the ssh of a jump host can prompt.
	cmd.Env = append(os.Environ(), "SSH_ASKPASS_REQUIRE=never")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	running := &process{address: p.options.Address, kill: cancel, exited: make(chan struct{})}
	cmd.Stderr, cmd.WaitDelay = &running.said, time.Second
	var err error
	if running.Writer, err = cmd.StdinPipe(); err == nil {
		if running.Reader, err = cmd.StdoutPipe(); err == nil {
			err = cmd.Start()
		}
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("run ssh_command: %v; check that the program is installed", err)
	}
	go func() {
		_ = cmd.Wait() // what it said tells more than its exit status
		close(running.exited)
	}()
	return running, nil
}

type process struct {
	io.Reader
	io.Writer
	address string
	kill    context.CancelFunc
	exited  chan struct{}
	// said may be read once exited is closed.
	said lastWords
}

func (p *process) Close() error {
	p.kill()
	return nil
}

func (p *process) explain(cause error) error {
	if errors.Is(cause, errGarbled) {
		return cause
	}
	defer time.AfterFunc(time.Second, p.kill).Stop()
	<-p.exited
	said := strings.TrimSpace(string(p.said))
	switch last := strings.TrimSpace(said[strings.LastIndexByte(said, '\n')+1:]); {
	case mentions(said, "host identification has changed"):
		return denial{fmt.Errorf("the host key of %s has changed, so this may be an impostor; run the ssh_command by hand to see the key, and replace the old one only if the server's administrator confirms it", p.address)}
	case mentions(said, "host key verification failed"):
		return denial{fmt.Errorf("the host key of %s is unknown or revoked; run the ssh_command by hand, and accept the key once the server's administrator confirms it", p.address)}
	case mentions(said, "permission denied (", "too many authentication failures"):
		return denial{fmt.Errorf("%s refused the login; make the ssh_command work without a prompt, with a key, an agent or a shared connection that is already open", p.address)}
	case mentions(said, "subsystem request failed"):
		return fmt.Errorf("ssh_command ended with %.200q; leave the host out of the command, since gems adds it, and check that the server offers SFTP", last)
	case last != "":
		return fmt.Errorf("ssh_command ended with %.200q; run it by hand to see more", last)
	}
	return errLost
}

// lastWords keeps the end of what is written to it.
type lastWords []byte

func (w *lastWords) Write(p []byte) (int, error) {
	const keep = 8 << 10
	*w = append(*w, p...)
	*w = (*w)[max(len(*w)-keep, 0):]
	return len(p), nil
}
