package config

import (
	"os"
	"strings"
	"testing"
)

func TestTheExampleNodeLoads(t *testing.T) {
	text, err := os.ReadFile("../../configs/gemsnode.yaml")
	if err != nil {
		t.Fatal(err)
	}
	n, err := ParseNode("/var/lib/gemsnode/node.yaml", text, true)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, []any{n.Name, n.Folder, n.Capacity, n.Bandwidth, n.Stores[1].Kind}, []any{"rack1", "/data/gems", int64(2e12), int64(50e6), KindS3})
}

func TestBadNodeSettingsAreRefused(t *testing.T) {
	joined := "name: n\ncontrol: h:1\ncontrol_key: " + strings.Repeat("ab", 32) + "\n"
	for settings, want := range map[string]string{
		"bandwidth: 0":                       "node.yaml:4: bandwidth",
		"bandwith: 1MB/s":                    `did you mean "bandwidth"`,
		"capacity: 1TB":                      "there is none",
		"advertise: 0.0.0.0:1":               "other machines dial",
		"folder: /var/lib":                   "node's key",
		"stores: [{name: a, url: /var}]":     "node's key",
		"stores: [{name: a, url: gems://b}]": "only the control host",
		"folder: /data\nstores: [{name: a, url: /data/inner}]":                      "inside the other",
		"folder: /data\nstores: [{name: a, url: /a, encrypt: {key_file: /data/k}}]": "the key is inside",
	} {
		if _, err := ParseNode("/var/lib/gemsnode/node.yaml", []byte(joined+settings), true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", settings, err, want)
		}
	}
}
