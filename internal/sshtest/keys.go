package sshtest

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// NewKey writes a new Ed25519 key to a file, and its public half beside it in file.pub.
func NewKey(file string) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	return writeKey(file, key)
}

func writeKey(file string, key crypto.Signer) error {
	private, unwritable := ssh.MarshalPrivateKey(key, "")
	public, err := ssh.NewPublicKey(key.Public())
	if err := cmp.Or(unwritable, err); err != nil {
		return err
	}
	return cmp.Or(os.WriteFile(file, pem.EncodeToMemory(private), 0o600), os.WriteFile(file+".pub", ssh.MarshalAuthorizedKey(public), 0o600))
}

func (s *Server) makeIdentity() error {
	if err := NewKey(s.IdentityFile); err != nil {
		return err
	}
	public, err := os.ReadFile(s.IdentityFile + ".pub")
	return cmp.Or(err, os.WriteFile(s.AuthorizedKeys, public, 0o600))
}

// HostKeyFiles are the server's Ed25519 and ECDSA keys. Each has a .pub beside it.
func (s *Server) HostKeyFiles() []string {
	return []string{filepath.Join(s.dir, "host_ed25519"), filepath.Join(s.dir, "host_ecdsa")}
}

func (s *Server) makeHostKeys() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	return cmp.Or(NewKey(s.HostKeyFiles()[0]), writeKey(s.HostKeyFiles()[1], key))
}

// ChangeHostKey restarts the server with new keys, which KnownHosts lacks until Trust.
func (s *Server) ChangeHostKey() error { return cmp.Or(s.makeHostKeys(), s.Restart()) }

// Trust rewrites KnownHosts with the server's present keys, for its own address
// and for those of any proxies before it.
func (s *Server) Trust(proxies ...string) error {
	var lines string
	for _, file := range s.HostKeyFiles() {
		text, err := os.ReadFile(file + ".pub")
		if err != nil {
			return err
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey(text)
		if err != nil {
			return err
		}
		lines += knownhosts.Line(append([]string{s.Address}, proxies...), key) + "\n"
	}
	return os.WriteFile(s.KnownHosts, []byte(lines), 0o600)
}
