package sftp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/gems-archive/gems/internal/store"
)

// maxShells and maxChannels add up to OpenSSH's default MaxSessions.
const maxShells = 4

// hashCommand answers each path on its input with one line. Paths are never part
// of a command, and this one means the same to every login shell. openssl comes
// first because it uses the processor's SHA instructions, and dd drops the file
// from the cache, where it can, so that the disk is read.
const hashCommand = `exec sh -c '` +
	`for sum in "openssl dgst -sha256 -r" sha256sum "shasum -a 256"; do $sum </dev/null >/dev/null 2>&1 && break; done; ` +
	`while IFS= read -r path; do ` +
	`dd if="$path" iflag=nocache count=0 >/dev/null 2>&1; ` +
	`answer=$($sum <"$path") || answer=failed; echo "` + hashPrefix + `$answer"; ` +
	`done'`

const hashPrefix = "gems-hash "

var (
	errNoShell    = errors.New("remote_hash needs an account with a shell and sha256sum, and this one has not; remove remote_hash from the store")
	errOtherPaths = errors.New("remote_hash needs the account's shell to see the same paths as SFTP, and it does not; remove remote_hash from the store")
	errNotHashed  = errors.New("the server could not hash it")
)

// Algorithm implements store.Hasher.
func (s *Store) Algorithm() crypto.Hash {
	if s.options.RemoteHash {
		return crypto.SHA256
	}
	return 0
}

// Hash implements store.Hasher.
func (s *Store) Hash(ctx context.Context, name string, tick store.Tick) (sum []byte, err error) {
	if strings.Contains(name, "\n") {
		return nil, fmt.Errorf("hash %q: its name has a line break", name)
	}
	err = s.about(ctx, name, 0, func(l lease) error {
		if _, err := regular(ctx, l.session.lstat(s.path(name))); err != nil {
			return s.readError(name, err)
		}
		sh, err := l.shells.take(ctx, l.connection)
		if err != nil {
			return err
		}
		defer l.shells.giveBack(sh)
		if err := tick(0); err != nil {
			return err
		}
		if sum, err = sh.hash(ctx, s.path(name)); !errors.Is(err, errNotHashed) {
			return err
		}
		// Only SFTP can say what is wrong with a file. The shell may see other paths.
		if _, err := l.read(ctx, s.path(name), 0, make([]byte, 1), tick); err != nil {
			return s.readError(name, err)
		}
		if _, err := sh.hash(ctx, s.path(store.MarkerName)); errors.Is(err, errNotHashed) {
			return errOtherPaths
		} else if err != nil {
			return err
		}
		return s.readError(name, statusFailure)
	})
	return sum, err
}

// shell runs hashCommand.
type shell struct {
	stream stream
	lines  *bufio.Scanner
	broken bool
}

func (sh *shell) hash(ctx context.Context, path string) ([]byte, error) {
	answer, err := unlessDone(ctx, func() (string, error) { return sh.ask(path) })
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
	mu sync.Mutex
	// idle has nil for each that may still be started.
	idle chan *shell
	// working counts those that run or are starting, and refusal is why none can.
	working int
	refusal error
}

func newShells() *shells {
	all := &shells{idle: make(chan *shell, maxShells)}
	for range maxShells {
		all.idle <- nil
	}
	return all
}

func (all *shells) take(ctx context.Context, c *connection) (*shell, error) {
	for {
		var sh *shell
		select {
		case sh = <-all.idle:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if sh != nil {
			return sh, nil
		}
		all.mu.Lock()
		err := all.refusal
		all.working++
		all.mu.Unlock()
		if err == nil {
			sh, err = startShell(ctx, c)
		}
		if err == nil {
			return sh, nil
		}
		all.mu.Lock()
		all.working--
		// If there are others, the server may allow no more, and this place is given up.
		crowded := all.working > 0 && ctx.Err() == nil
		if !crowded && errors.Is(err, errNoShell) {
			all.refusal = err
		}
		all.mu.Unlock()
		if !crowded {
			all.idle <- nil
			return nil, err
		}
	}
}

func (all *shells) giveBack(sh *shell) {
	if sh.broken {
		_ = sh.stream.Close() // it is of no more use
		sh = nil
		all.mu.Lock()
		all.working--
		all.mu.Unlock()
	}
	all.idle <- sh
}

// startShell proves the shell on an input whose hash is known.
func startShell(ctx context.Context, c *connection) (*shell, error) {
	// A stream that comes too late ends with the connection.
	running, err := unlessDone(ctx, func() (stream, error) { return c.login.start(c.life, hashCommand) })
	if errors.Is(err, errNotStarted) {
		return nil, errNoShell
	}
	if err != nil {
		return nil, err
	}
	sh := &shell{stream: running, lines: bufio.NewScanner(running)}
	sum, err := sh.hash(ctx, "/dev/null")
	if empty := sha256.Sum256(nil); bytes.Equal(sum, empty[:]) {
		return sh, nil
	}
	_ = running.Close() // it is of no use
	if _, denied := errors.AsType[denial](err); denied || ctx.Err() != nil || c.broken() {
		return nil, cmp.Or(err, errLost)
	}
	return nil, errNoShell
}

// unlessDone leaves work behind when the context ends.
func unlessDone[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
