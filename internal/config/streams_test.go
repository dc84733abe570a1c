package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestStreamsHaveDefaultsAndBounds(t *testing.T) {
	load := func(block string) (*Config, error) {
		file := filepath.Join(t.TempDir(), "gems.yaml")
		if err := os.WriteFile(file, []byte("state_dir: /var/gems\nstores: [{name: a, url: /mnt/a}]\n"+block), 0o600); err != nil {
			t.Fatal(err)
		}
		return Load(file)
	}
	want := Streams{Folder: "/var/gems/streams", SealSize: 16 << 20, SealAfter: 10 * time.Minute, LiveLimit: 10e9, Replicas: 1}
	if cfg, err := load(""); err != nil || cfg.Streams != want {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	for key, text := range map[string]string{
		"seal_size": "1GB", "seal_after": "1ms", "live_limit": "1MB", "replicas": "3", "nats_ca": "/ca.pem", "nats": `"nats://ann:secret@host:4222"`,
	} {
		if _, err := load("streams: {" + key + ": " + text + "}"); err == nil || !strings.Contains(err.Error(), "streams."+key) || strings.Contains(err.Error(), "secret@") {
			t.Errorf("%s: %s: got %v", key, text, err)
		}
	}
}
