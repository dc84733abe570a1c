// Package weedtest runs a real SeaweedFS server on loopback, for tests.
package weedtest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/miniotest"
)

// Require starts a server that lasts as long as the test, as miniotest.Require does.
func Require(t testing.TB) *miniotest.Server {
	t.Helper()
	return miniotest.Program{Name: "weed", Package: "seaweedfs", Command: func(s *miniotest.Server) (*exec.Cmd, error) { return command(t, s) }}.Require(t)
}

func command(t testing.TB, s *miniotest.Server) (*exec.Cmd, error) {
	_, port, err := net.SplitHostPort(s.Address)
	if err != nil {
		return nil, err
	}
	process := exec.Command("weed", "-logtostderr", "server", "-dir=.",
		// By default it takes the host's outside address, and serves an Iceberg catalog too.
		"-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-s3", "-s3.port="+port, "-s3.port.iceberg=0", "-s3.iam=false", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
		// Each bucket takes several volumes.
		"-master.volumeSizeLimitMB=64", "-volume.max=1000", "-volume.minFreeSpace=0", "-volume.preStopSeconds=0")
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		// They stay open until all are chosen, so that none is chosen twice.
		defer func() { _ = listener.Close() }()
		free := listener.Addr().(*net.TCPAddr).Port
		process.Args = append(process.Args, fmt.Sprintf("-%s=%d", flag, free))
		if service, isGRPC := strings.CutSuffix(flag, ".port.grpc"); isGRPC {
			// No flag moves these sockets, and a killed server leaves them behind.
			t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", service, free)) })
		}
	}
	process.Dir = s.DataDir
	process.Env = []string{"AWS_ACCESS_KEY_ID=" + s.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.SecretKey, "HOME=" + s.DataDir, "TMPDIR=" + s.DataDir}
	return process, nil
}
