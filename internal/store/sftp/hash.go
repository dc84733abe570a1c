package sftp

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"strings"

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
	`[ -f "$path" ] && dd if="$path" iflag=nocache count=0 >/dev/null 2>&1; ` +
	`[ ! -p "$path" ] && answer=$($sum <"$path") || answer=failed; echo "` + hashPrefix + `$answer"; ` +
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
		described := l.session.lstat(s.path(name))
		sh, err := l.shells.take(ctx, l.connection)
		if err != nil {
			return err
		}
		defer l.shells.giveBack(sh, l.connection)
		if err := tick(0); err != nil {
			return err
		}
		sum, err = sh.hash(ctx, s.path(name))
		if _, err := regular(ctx, described); err != nil {
			return s.readError(name, err)
		}
		if !errors.Is(err, errNotHashed) {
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
