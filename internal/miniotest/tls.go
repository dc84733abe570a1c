package miniotest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// certify gives the server a certificate that is its own authority.
func (s *Server) certify() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	template.Subject.CommonName = "gems test"
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, privateErr := x509.MarshalPKCS8PrivateKey(key)
	public := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(public)
	// MinIO takes no folder for a bucket whose name starts with a dot.
	folder := filepath.Join(s.DataDir, ".minio.sys", "certs")
	s.Endpoint, s.CAFile, s.transport.TLSClientConfig = "https://"+s.Address, filepath.Join(folder, "public.crt"), &tls.Config{RootCAs: roots}
	return errors.Join(certificateErr, privateErr, os.MkdirAll(folder, 0o700), os.WriteFile(s.CAFile, public, 0o600),
		os.WriteFile(filepath.Join(folder, "private.key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}
