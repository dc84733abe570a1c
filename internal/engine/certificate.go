package engine

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/config/atomicfile"
)

// The API's own key and certificate, in the state folder. Tokens pin the key.
const (
	apiKeyName         = "api.key"
	apiCertificateName = "api.crt"
	// ownName is on the certificate whatever the host is called, for clients that know no pins.
	ownName = "gemsd"
)

// CertificateFiles names the certificate and key that the API is served with. If
// the configuration gives none, it makes them the first time.
func (e *Engine) CertificateFiles(ctx context.Context) (certFile, keyFile string, err error) {
	cfg := e.Config(ctx)
	if cfg.Listen.CertFile != "" {
		return cfg.Listen.CertFile, cfg.Listen.KeyFile, nil
	}
	_, err = ownCertificate(cfg)
	return filepath.Join(cfg.StateDir, apiCertificateName), filepath.Join(cfg.StateDir, apiKeyName), err
}

func ownCertificate(cfg *config.Config) (tls.Certificate, error) {
	certFile, keyFile := filepath.Join(cfg.StateDir, apiCertificateName), filepath.Join(cfg.StateDir, apiKeyName)
	host, _, _ := net.SplitHostPort(cfg.Listen.Address)
	if net.ParseIP(host).IsUnspecified() || host == "" {
		host = ownName
	}
	if pair, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil && pair.Leaf.VerifyHostname(host) == nil {
		return pair, nil
	}
	key, err := ownKey(keyFile)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("the API's key %s: %w; restore it, or delete it and issue every token again", keyFile, err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: ownName},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}
	machine, _ := os.Hostname()
	seen := map[string]bool{"": true}
	for _, name := range []string{ownName, host, machine, "localhost", "127.0.0.1", "::1"} {
		if ip := net.ParseIP(name); !seen[name] && ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if !seen[name] {
			template.DNSNames = append(template.DNSNames, name)
		}
		seen[name] = true
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err == nil {
		err = atomicfile.Replace(certFile, encodeCertificate(der), 0o644)
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("make the API's certificate: %w", err)
	}
	return tls.LoadX509KeyPair(certFile, keyFile)
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func ownKey(file string) (*ecdsa.PrivateKey, error) {
	if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		der, err := x509.MarshalECPrivateKey(key)
		if err == nil {
			err = atomicfile.Create(file, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600)
		}
		// If another call was first, its key is the one.
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("it is not in PEM")
	}
	return x509.ParseECPrivateKey(block.Bytes)
}
