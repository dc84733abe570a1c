package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/chirptest"
	"github.com/gems-archive/gems/internal/sshtest"
)

func TestEncryptedServersAreStartedAuditedAndRecoveredByURL(t *testing.T) {
	l := emptyLab(t)
	ssh, chirp := sshtest.Require(t, sshtest.Options{}), chirptest.Require(t, chirptest.Options{})
	sftpURL := ssh.URL(ssh.Home+"/gems?") + url.Values{"identity_file": {ssh.IdentityFile}, "known_hosts": {ssh.KnownHosts}}.Encode()
	urls := []string{sftpURL, chirp.URL("/gems?auth=address")}
	l.makeKey("key")
	l.run(0, "init --key-file key", urls...)
	l.write(l.config, []byte(strings.Replace(string(l.read(l.config)), "    known_hosts:", "    remote_hash: true\n    known_hosts:", 1)))
	l.stock(kB, numbered("f", 8)...)
	l.stock(unpacked, "large")
	for _, s := range ask[client.AuditReport](l, 0, "audit --verify").Stores {
		l.expect(s.RemoteBytes > 0, s.Name+" to hash its own ciphertext", s)
	}

	for i, from := range urls {
		l.config = fmt.Sprintf("recovered-%d.yaml", i)
		l.run(anyExit, "recover --key-file key", from).says("unconfirmed")
		l.expect(len(l.holders("large")) == 1, "only the named server to be read", l.holders("large"))
		l.returns("large", "large")
		l.confirmStores()
		l.run(0, "recover")
		l.sound()
	}
}
