package sftp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"sync"
)

// shell runs hashCommand.
type shell struct {
	stream stream
	lines  *bufio.Scanner
	broken bool
}

func (sh *shell) hash(ctx context.Context, path string) ([]byte, error) {
	var answer string
	var err error
	answered := make(chan error, 1)
	go func() {
		var err error
		answer, err = sh.ask(path)
		answered <- err
	}()
	select {
	case err = <-answered:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		sh.broken = true
		return nil, err
	}
	digits, _, _ := strings.Cut(answer, " ")
	if sum, err := hex.DecodeString(digits); err == nil && len(sum) == sha256.Size {
		return sum, nil
	}
	return nil, errNotHashed
}

// ask passes over what the account's start-up files print.
func (sh *shell) ask(path string) (string, error) {
	_, err := io.WriteString(sh.stream, path+"\n")
	for err == nil && sh.lines.Scan() {
		if _, answer, ok := strings.Cut(sh.lines.Text(), hashPrefix); ok {
			return answer, nil
		}
	}
	return "", sh.stream.explain(err)
}

// shells are those of one connection. They are kept, so that a hash starts no session.
type shells struct {
	idle chan *shell
	// gone is closed once there are none, and none can be started. refusal is why.
	gone    chan struct{}
	refusal error

	mu sync.Mutex
	// count is of those that run or are starting, and most what the server is thought to allow.
	count, most int
}

func newShells() *shells {
	return &shells{idle: make(chan *shell, maxShells), gone: make(chan struct{}), most: maxShells}
}

// take starts another shell if all are busy, and uses whichever is free first.
func (all *shells) take(ctx context.Context, c *connection) (*shell, error) {
	if len(all.idle) == 0 {
		all.grow(c)
	}
	select {
	case sh := <-all.idle:
		return sh, nil
	case <-all.gone:
		return nil, all.refusal
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (all *shells) grow(c *connection) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.count >= all.most {
		return
	}
	all.count++
	go func() {
		sh, err := startShell(c)
		if err == nil {
			all.idle <- sh
			return
		}
		all.mu.Lock()
		defer all.mu.Unlock()
		all.count--
		if all.most = all.count; all.count == 0 {
			all.refusal = err
			close(all.gone)
		}
	}()
}

func (all *shells) giveBack(sh *shell, c *connection) {
	if !sh.broken {
		all.idle <- sh
		return
	}
	_ = sh.stream.Close() // it is of no more use
	all.mu.Lock()
	all.count--
	all.mu.Unlock()
	all.grow(c) // others may be waiting for it
}

// startShell proves the shell on an input whose hash is known.
func startShell(c *connection) (*shell, error) {
	running, err := c.login.start(c.life, hashCommand)
	if errors.Is(err, errNotStarted) {
		return nil, errNoShell
	}
	if err != nil {
		return nil, err
	}
	sh := &shell{stream: running, lines: bufio.NewScanner(running)}
	ctx, cancel := context.WithTimeout(c.life, dialTimeout)
	defer cancel()
	sum, err := sh.hash(ctx, "/dev/null")
	if empty := sha256.Sum256(nil); bytes.Equal(sum, empty[:]) {
		return sh, nil
	}
	_ = running.Close() // it is of no use
	if _, denied := errors.AsType[denial](err); denied || c.broken() {
		return nil, cmp.Or(err, errLost)
	}
	return nil, errNoShell
}
