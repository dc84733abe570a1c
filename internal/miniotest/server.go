// Package miniotest runs a real S3 server on loopback, MinIO by default, for tests and benchmarks.
package miniotest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/gems-archive/gems/internal/tooltest"
)

const (
	startTimeout = time.Minute
	stopTimeout  = 5 * time.Second
	// Another process can take a free port before the server binds it.
	startAttempts = 3
)

// Program is a kind of server.
type Program struct {
	// Name is that of its executable, and Package the one on conda-forge that has it.
	Name, Package string
	// TLS says that it serves with the certificate in CAFile, whose key is beside it.
	TLS bool
	// Command must inherit no environment, so that no setting or proxy of the caller's applies.
	Command func(*Server) (*exec.Cmd, error)
}

// The two ways to run MinIO.
var (
	MinIO       = Program{Name: "minio", Package: "minio-server", Command: minioCommand}
	SecureMinIO = Program{Name: "minio", Package: "minio-server", Command: minioCommand, TLS: true}
)

func minioCommand(s *Server) (*exec.Cmd, error) {
	process := exec.Command("minio", "server", "--quiet", "--address", s.Address)
	if s.CAFile != "" {
		process.Args = append(process.Args, "--certs-dir", filepath.Dir(s.CAFile))
	}
	process.Args = append(process.Args, s.DataDir)
	process.Env = []string{
		"MINIO_ROOT_USER=" + s.AccessKey, "MINIO_ROOT_PASSWORD=" + s.SecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off",
		// Lets the data share a disk with the system.
		"MINIO_CI_CD=on",
		"HOME=" + filepath.Join(s.DataDir, ".minio.sys"),
	}
	return process, nil
}

// Server is one process. Stop, Kill and Restart are not for concurrent use.
type Server struct {
	// Address is 127.0.0.1:port, and Endpoint has the scheme before it.
	Address, Endpoint    string
	AccessKey, SecretKey string
	DataDir              string
	// CAFile is empty without TLS.
	CAFile string

	program   Program
	client    *minio.Client
	transport *http.Transport
	process   *exec.Cmd
	exited    <-chan struct{}
}

// Start runs MinIO.
func Start(dataDir string) (*Server, error) { return MinIO.Start(dataDir) }

// Start runs a server that keeps its data in dataDir, and waits until it serves.
func (p Program) Start(dataDir string) (s *Server, err error) {
	for range startAttempts {
		if s, err = p.onFreePort(dataDir); err != nil {
			return nil, err
		}
		if err = s.Restart(); err == nil {
			return s, nil
		}
	}
	return nil, err
}

func (p Program) onFreePort(dataDir string) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	s := &Server{
		program: p, Address: address, Endpoint: "http://" + address, AccessKey: "gems-test", SecretKey: rand.Text(),
		DataDir: dataDir, transport: &http.Transport{DisableKeepAlives: true},
	}
	if p.TLS {
		if err := s.certify(); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	s.client, err = minio.New(address, &minio.Options{
		Creds:  credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""),
		Secure: p.TLS, Region: "us-east-1", Transport: s.transport, MaxRetries: 1,
	})
	return s, errors.Join(err, listener.Close())
}

// Client returns a client with the server's root credentials.
func (s *Server) Client() *minio.Client { return s.client }

// MakeBucket creates a bucket.
func (s *Server) MakeBucket(name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	return s.client.MakeBucket(ctx, name, minio.MakeBucketOptions{})
}

// Restart stops the server if it runs, and starts it on the same port and data.
func (s *Server) Restart() error {
	s.Stop()
	var output bytes.Buffer
	process, err := s.program.Command(s)
	if err != nil {
		return err
	}
	process.Stdout, process.Stderr = &output, &output
	process.SysProcAttr = tooltest.DieWithParent()

	exited, err := tooltest.Start(process)
	if err != nil {
		return fmt.Errorf("start %s: %w; install %s from conda-forge", s.program.Name, err, s.program.Package)
	}
	s.process, s.exited = process, exited
	if err := s.awaitReady(); err != nil {
		s.Kill()
		return fmt.Errorf("start %s: %w\n%s", s.program.Name, err, output.Bytes())
	}
	return nil
}

// awaitReady uses a signed request, which only this server can answer.
func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		_, err := s.client.ListBuckets(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Stop shuts the server down and waits for it. A stopped server stays stopped.
func (s *Server) Stop() {
	if s.process == nil {
		return
	}
	_ = s.process.Process.Signal(syscall.SIGTERM)
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
	}
	s.Kill()
}

// Kill ends the server as a crash would, and waits for it.
func (s *Server) Kill() {
	if s.process == nil {
		return
	}
	_ = s.process.Process.Kill()
	<-s.exited
	s.process = nil
}
