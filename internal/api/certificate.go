package api

import (
	"crypto/tls"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
)

// Certificate follows a pair of PEM files, so that a renewal needs no restart.
type Certificate struct {
	files [2]string

	mu      sync.Mutex
	changed [2]time.Time
	pair    *tls.Certificate
}

// LoadCertificate reads a certificate chain and its key.
func LoadCertificate(certFile, keyFile string) (*Certificate, error) {
	c := &Certificate{files: [2]string{certFile, keyFile}}
	return c, c.refresh()
}

func (c *Certificate) refresh() error {
	var changed [2]time.Time
	for i, file := range c.files {
		if info, err := os.Stat(file); err == nil {
			changed[i] = info.ModTime().UTC()
		}
	}
	if c.pair != nil && changed == c.changed {
		return nil
	}
	c.changed = changed
	pair, err := tls.LoadX509KeyPair(c.files[0], c.files[1])
	if err != nil {
		return client.Errorf(client.CodeUsage, "the certificate %s with the key %s: %v; check listen.cert_file and listen.key_file", c.files[0], c.files[1], err)
	}
	c.pair = &pair
	return nil
}

func (c *Certificate) current(log zerolog.Logger) *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err != nil {
		log.Error().Err(err).Msg("keeping the old certificate")
	}
	return c.pair
}
