//go:build linux

package main

import (
	"testing"

	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/miniotest"
)

func TestGemsAcceptsTheConfiguration(t *testing.T) {
	s3 := &server{url: "http://127.0.0.1:9000", minio: &miniotest.Server{AccessKey: "key", SecretKey: "secret"}}
	g := &gems{workspace: &workspace{
		home:   t.TempDir(),
		stores: []place{directory(t.TempDir()), directory(t.TempDir()), bucket{s3, nameGems}},
	}}
	must(t, g.writeConfig())
	cfg, err := config.Load(g.configFile())
	must(t, err)
	if cfg.StateDir != g.stateDir() || cfg.GC.Trash != 0 || cfg.Stores[victim].Endpoint != s3.url {
		t.Errorf("got %+v", cfg)
	}
}
