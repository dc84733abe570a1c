//go:build linux

package main

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/gems-archive/gems/internal/miniotest"
)

const region = "us-east-1"

// server is a MinIO on loopback, perhaps behind a slow link.
type server struct {
	minio   *miniotest.Server
	dataDir string
	link    *slowLink
	// url is what every tool connects to.
	url    string
	client *minio.Client
}

func startServer(dataDir string, roundTrip time.Duration) (_ *server, err error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, err
	}
	s := &server{dataDir: dataDir}
	if s.minio, err = miniotest.Start(dataDir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.stop()
		}
	}()
	address := strings.TrimPrefix(s.minio.Endpoint, "http://")
	if roundTrip > 0 {
		if s.link, err = newSlowLink(address, roundTrip); err != nil {
			return nil, err
		}
		address = s.link.Addr().String()
	}
	s.url = "http://" + address
	s.client, err = minio.New(address, &minio.Options{
		Creds:  credentials.NewStaticV4(s.minio.AccessKey, s.minio.SecretKey, ""),
		Region: region,
	})
	return s, err
}

func (s *server) stop() {
	if s.link != nil {
		_ = s.link.Close() // Nothing is in flight.
	}
	s.minio.Stop()
}

// awsEnv is how restic and s5cmd take their credentials.
func (s *server) awsEnv() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + s.minio.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.minio.SecretKey,
		"AWS_REGION=" + region, "AWS_DEFAULT_REGION=" + region,
	}
}

// purgeTrash frees deleted objects now. MinIO would keep them for minutes, fill
// the disk, and then purge them during somebody's turn.
func (s *server) purgeTrash() {
	trash, _ := filepath.Glob(filepath.Join(s.dataDir, ".minio.sys/tmp/.trash/*"))
	for _, path := range trash {
		_ = os.RemoveAll(path) // The server may be removing it too.
	}
}
