package sftp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-shellwords"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// agentTimeout bounds the listing of an agent's keys.
const agentTimeout = 2 * time.Second

// keys are those to offer the server.
type keys struct {
	signers []ssh.Signer
	// names says where they come from, and unusable what is wrong with others.
	names, unusable []string
	agent           net.Conn
}

func (o Options) identityFiles() []string {
	if o.IdentityFile != "" {
		return []string{o.IdentityFile}
	}
	return []string{inSSHFolder("id_ed25519"), inSSHFolder("id_ecdsa"), inSSHFolder("id_rsa")}
}

// KeyFiles lists the private keys that a login may use, as far as the options say.
func (o Options) KeyFiles() []string {
	files := o.identityFiles()
	words, _ := shellwords.Parse(o.SSHCommand) // New refuses a command that does not parse.
	for i, word := range words {
		file, named := strings.CutPrefix(word, "-i")
		if named && file == "" && i+1 < len(words) {
			file = words[i+1]
		}
		if inHome, ok := strings.CutPrefix(file, "~/"); ok {
			file = inSSHFolder("../" + inHome)
		}
		if named && filepath.IsAbs(file) {
			files = append(files, file)
		}
	}
	return files
}

// findKeys offers only identity_file if there is one, as a server hangs up after a few wrong keys.
func (o Options) findKeys() (*keys, error) {
	k := &keys{}
	held := sync.OnceValue(k.askAgent)
	for _, file := range o.identityFiles() {
		signer, err := readKey(file, held)
		switch {
		case err == nil:
			k.add(file, certified(file, signer)...)
		case o.IdentityFile != "" || !errors.Is(err, os.ErrNotExist):
			k.unusable = append(k.unusable, err.Error())
		}
	}
	if o.IdentityFile == "" && len(held()) > 0 {
		k.add("the keys in ssh-agent", held()...)
	}
	if len(k.signers) == 0 {
		k.close()
		return nil, fmt.Errorf("there is no key to log in to %s with%s", o.Address,
			cmp.Or(k.remark(), "; set identity_file, or start gems with SSH_AUTH_SOCK set to an agent that holds one"))
	}
	return k, nil
}

func (k *keys) add(name string, signers ...ssh.Signer) {
	k.names = append(k.names, name)
	for _, signer := range signers {
		if holding(k.signers, signer.PublicKey()) == nil {
			k.signers = append(k.signers, signer)
		}
	}
}

func (k *keys) remark() string { return strings.Join(append([]string{""}, k.unusable...), "; ") }

func (k *keys) close() {
	if k.agent != nil {
		_ = k.agent.Close() // nothing is being written
	}
}

// askAgent finds no keys if there is no agent.
func (k *keys) askAgent() []ssh.Signer {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil
	}
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return nil
	}
	k.agent = conn
	_ = conn.SetDeadline(time.Now().Add(agentTimeout))
	signers, _ := agent.NewClient(conn).Signers()
	_ = conn.SetDeadline(time.Now().Add(2 * dialTimeout))
	return signers
}

func holding(signers []ssh.Signer, key ssh.PublicKey) ssh.Signer {
	if key == nil {
		return nil
	}
	i := slices.IndexFunc(signers, func(s ssh.Signer) bool { return bytes.Equal(s.PublicKey().Marshal(), key.Marshal()) })
	if i < 0 {
		return nil
	}
	return signers[i]
}

// readKey turns to the agent for a key that it cannot use by itself.
func readKey(file string, held func() []ssh.Signer) (ssh.Signer, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%w; check identity_file, and that this user may read it", err)
	}
	signer, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return signer, nil
	}
	public := cmp.Or(readPublicKey(file+".pub"), readPublicKey(file))
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked {
		public = cmp.Or(locked.PublicKey, public)
	}
	if signer := holding(held(), public); signer != nil {
		return signer, nil
	}
	if isLocked {
		return nil, fmt.Errorf("%s has a passphrase; load it with `ssh-add %[1]s` and start gems with SSH_AUTH_SOCK set, or give gems a key of its own without one", file)
	}
	return nil, fmt.Errorf("%s is not a private key that gems can read; name an OpenSSH private key in identity_file, or load it into ssh-agent", file)
}

// readPublicKey is nil if the file holds none.
func readPublicKey(file string) ssh.PublicKey {
	text, _ := os.ReadFile(file)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	return key
}

func certificateFile(keyFile string) string { return keyFile + "-cert.pub" }

// certified puts a key's certificate before it, if it has one.
func certified(file string, signer ssh.Signer) []ssh.Signer {
	if certificate, ok := readPublicKey(certificateFile(file)).(*ssh.Certificate); ok {
		if withCertificate, err := ssh.NewCertSigner(certificate, signer); err == nil {
			return []ssh.Signer{withCertificate, signer}
		}
	}
	return []ssh.Signer{signer}
}

// credentials changes when a key or a known host is added or replaced.
func (o Options) credentials() string {
	var state []byte
	files := o.knownHostsFiles()
	for _, file := range o.identityFiles() {
		files = append(files, file, certificateFile(file))
	}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			state = fmt.Appendln(state, file, info.Size(), info.ModTime())
		}
	}
	if o.IdentityFile == "" {
		var k keys
		defer k.close()
		for _, signer := range k.askAgent() {
			state = append(state, signer.PublicKey().Marshal()...)
		}
	}
	return string(state)
}
