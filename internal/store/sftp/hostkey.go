package sftp

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// knownHosts is what this host knows of the server's keys.
type knownHosts struct {
	options Options
	check   ssh.HostKeyCallback
	// keys are those on file for the server, authorities among them.
	keys []knownhosts.KnownKey
}

// inSSHFolder names one of ssh's own files.
func inSSHFolder(name string) string {
	home, err := os.UserHomeDir()
	if err != nil {
		return filepath.Join("/nonexistent/.ssh", name)
	}
	return filepath.Join(home, ".ssh", name)
}

func (o Options) knownHostsFiles() []string {
	if o.KnownHosts != "" {
		return []string{o.KnownHosts}
	}
	return []string{inSSHFolder("known_hosts"), "/etc/ssh/ssh_known_hosts"}
}

func (o Options) readKnownHosts() (*knownHosts, error) {
	check, err := knownhosts.New(slices.DeleteFunc(o.knownHostsFiles(), func(file string) bool {
		_, err := os.Stat(file)
		return errors.Is(err, os.ErrNotExist)
	})...)
	if err != nil {
		return nil, fmt.Errorf("read the known hosts: %v; mend that file, or name another in known_hosts", err)
	}
	h := &knownHosts{options: o, check: check}
	// The library lists a host's keys only when it is shown a wrong one.
	wrong, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		return nil, err
	}
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](check(o.dialAddress(), &net.TCPAddr{}, wrong)); ok {
		h.keys = mismatch.Want
	}
	return h, nil
}

func isAuthority(key knownhosts.KnownKey) bool {
	text, _ := os.ReadFile(key.Filename) // it was read a moment ago
	lines := strings.Split(string(text), "\n")
	return key.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[key.Line-1]), "@cert-authority")
}

// algorithms puts first what can be verified, as a server shows only one of its keys.
func (h *knownHosts) algorithms() []string {
	known := map[string]bool{}
	certified := false
	for _, key := range h.keys {
		if isAuthority(key) {
			certified = true
		} else {
			known[key.Key.Type()] = true
		}
	}
	rank := func(algorithm string) int {
		isCertificate, isRSA := strings.Contains(algorithm, "-cert-"), strings.HasPrefix(algorithm, "rsa-")
		switch {
		case isCertificate && certified:
			return 0
		case isCertificate:
			return 4
		case known[algorithm] || isRSA && known[ssh.KeyAlgoRSA]:
			return 1
		case algorithm == ssh.KeyAlgoED25519: // the one that ssh would show
			return 2
		}
		return 3
	}
	return slices.SortedStableFunc(slices.Values(ssh.SupportedAlgorithms().HostKeys), func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
}

func (h *knownHosts) verify(address string, remote net.Addr, key ssh.PublicKey) error {
	err := h.check(address, remote, key)
	if certificate, ok := key.(*ssh.Certificate); ok && err != nil {
		// As in ssh, the key in a certificate may be known by itself.
		key = certificate.Key
		err = h.check(address, remote, key)
	}
	if err == nil {
		return nil
	}
	o, shown := h.options, key.Type()+" "+ssh.FingerprintSHA256(key)
	connect := fmt.Sprintf("`ssh -p %s -o UserKnownHostsFile=%s %s@%s`", cmp.Or(o.port, "22"), o.knownHostsFiles()[0], o.User, o.host)
	plain := slices.IndexFunc(h.keys, func(key knownhosts.KnownKey) bool { return !isAuthority(key) })
	switch revoked, isRevoked := errors.AsType[*knownhosts.RevokedError](err); {
	case isRevoked:
		err = fmt.Errorf("the host key of %s (%s) is revoked in %s; ask the server's administrator", o.Address, shown, revoked.Revoked.Filename)
	case plain >= 0:
		err = fmt.Errorf("the host key of %s has changed to %s, so this may be an impostor; if its administrator confirms that key, run `ssh-keygen -f %s -R '%s'` and then %s",
			o.Address, shown, h.keys[plain].Filename, knownhosts.Normalize(address), connect)
	case len(h.keys) > 0:
		err = fmt.Errorf("the host key of %s (%s) has no valid certificate from the authority in %s; ask the server's administrator", o.Address, shown, h.keys[0].Filename)
	default:
		err = fmt.Errorf("the host key of %s (%s) is unknown; check it with the server's administrator, and accept it by running %s", o.Address, shown, connect)
	}
	return denial{err}
}
