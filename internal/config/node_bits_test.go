package config

import (
	"strings"
	"testing"
)

func TestANodesBandwidthInBitsIsRefused(t *testing.T) {
	for text, bits := range map[string]bool{"8Mb/s": true, "1 Gb": true, "8Mbit/s": true, "8Mbps": true, "8Mib/s": true, "8MB/s": false, "8MiB/s": false, "8mb": false} {
		if _, err := parseNodeBandwidth(text); bits != (err != nil) || bits && !strings.Contains(err.Error(), "capital B") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
