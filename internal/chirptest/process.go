package chirptest

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"time"

	"github.com/gems-archive/gems/internal/tooltest"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 30 * time.Second
	// Another process can take a free port before the server binds it.
	startAttempts = 3
)

// process is a server that can be killed and started again.
type process struct {
	// Address is 127.0.0.1:port.
	Address string

	dir, program string
	args         []string
	// greeting is any request that it answers.
	greeting string
	// catalog receives the reports that would otherwise go to public hosts.
	catalog string
	running *exec.Cmd
	exited  <-chan struct{}
}

// startOnFreePort calls arguments for each port that it tries.
func (p *process) startOnFreePort(arguments func(port string) []string) (err error) {
	for range startAttempts {
		var listener net.Listener
		if listener, err = net.Listen("tcp", loopback+":0"); err != nil {
			return err
		}
		p.Address = listener.Addr().String()
		_ = listener.Close()
		_, port, _ := net.SplitHostPort(p.Address)
		p.args = append(arguments(port), "--interface="+loopback, "--port="+port)
		if err = p.Restart(); err == nil {
			return nil
		}
	}
	return err
}

// Restart kills the server if it runs, and starts it on the same port and data.
func (p *process) Restart() error {
	p.Kill()
	var output bytes.Buffer
	command := exec.Command(p.program, p.args...)
	command.Dir = p.dir
	command.Env = []string{"CATALOG_HOST=" + p.catalog, "CATALOG_UPDATE_PROTOCOL=udp"}
	command.Stdout, command.Stderr = &output, &output
	command.SysProcAttr = tooltest.DieWithParent()
	command.SysProcAttr.Setpgid = true
	command.WaitDelay = time.Second

	exited, err := tooltest.Start(command)
	if err != nil {
		return fmt.Errorf("start %s: %w; %s", p.program, err, installHint)
	}
	p.running, p.exited = command, exited
	if err := p.await(p.answers); err != nil {
		p.Kill()
		return fmt.Errorf("start %s: %w\n%s", p.program, err, output.Bytes())
	}
	return nil
}

// answers waits for a reply, because a server listens before it has set itself up.
func (p *process) answers() error {
	conn, err := net.DialTimeout("tcp", p.Address, time.Second)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
	if _, err := conn.Write([]byte(p.greeting)); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	return err
}

func (p *process) await(ready func() error) error {
	deadline := time.After(startTimeout)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return errors.New("it exited")
		case <-deadline:
			return err
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Kill ends the server and its connections as a crash would, and waits for it.
func (p *process) Kill() {
	if p.running == nil {
		return
	}
	_ = syscall.Kill(-p.running.Process.Pid, syscall.SIGKILL)
	<-p.exited
	p.running = nil
}
