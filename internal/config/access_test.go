package config

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/client"
)

const withSites = twoStores + `  - {name: n, url: "GEMS://rack1/", site: hpc}
site: lab
sites: [{name: hpc, egress: 0.02, node_price: 0.1, probe: true}]
repair: {tradeoff: 0}
routing: {paths: 2, replan: false, sharing: auto}
listen: 127.0.0.1:7443
nodes: {listen: ":7444", advertise: "gems.example.edu:7444", nats: "tls://a:4222, nats://b"}
users: [{group: 100, rights: Write, paths: [/raw/ann/, "out/**"], run: yes}]
`

func TestSitesAndRemoteUse(t *testing.T) {
	cfg := mustLoad(t, withSites)
	equal(t, []any{cfg.Stores[2].Kind, cfg.Stores[2].URL, cfg.Stores[2].Node}, []any{KindNode, "gems://rack1", "rack1"})
	equal(t, []Site{cfg.SiteNamed("hpc"), cfg.SiteNamed(cfg.Site)}, []Site{{"hpc", 0.02, 0.1, true}, {Name: "lab"}})
	equal(t, cfg.Routing, Routing{Paths: 2, Fixed: true})
	equal(t, cfg.Listen, Listen{Address: "127.0.0.1:7443"})
	equal(t, cfg.Nodes, Nodes{Listen: ":7444", Advertise: "gems.example.edu:7444", NATS: "tls://a:4222,nats://b", ProbeBudget: 1e9})
	equal(t, cfg.Users, []User{{Group: "100", Grant: client.Grant{Rights: client.RightsWrite, Paths: []client.Path{"raw/ann", "out"}, Run: true}}})

	plain := mustLoad(t, twoStores)
	equal(t, []any{plain.Listen, plain.Nodes.Listen, plain.Users, plain.Repair.Tradeoff}, []any{Listen{}, "", []User(nil), 0.5})
	equal(t, mustLoad(t, twoStores+"users:\n").Users, []User{})
}

func TestMistakesInSitesAndRemoteUse(t *testing.T) {
	for text, want := range map[string]string{
		"listen: 7443":                                      ":4: listen: write the address as host:port",
		"listen: https://host:7443":                         "host:port",
		"listen:":                                           "the value is empty",
		"listen: {cert_file: c, key_file: k}":               "address is missing",
		"listen: {address: ':1', cert_file: c}":             "go together",
		"listen: {adress: ':1'}":                            `did you mean "address"`,
		"listen: ':1'\nnodes: {listen: ':1'}":               "another port",
		"nodes: {advertise: 'h:1'}":                         "listen is missing",
		"nodes: {listen: ':1', advertise: h}":               "that other machines dial",
		"nodes: {listen: ':1', nats_ca: /ca}":               "only an outside cluster",
		"nodes: {listen: ':1', nats: 'nats://a:hunter2@h'}": "credentials do not belong",
		"repair: {tradeoff: 1.5}":                           "from 0 (cheapest) to 1",
		"repair: {tradeoff: NaN}":                           "from 0 (cheapest) to 1",
		"listen: {address: ':1', cert_file: /c, key_file: /opt/x/k}\nrecipes: {programs: /opt/x}": "recipes could then read /opt/x/k",
		"site: A":                                                        "differ only in letter case",
		"sites: [{name: x}, {name: x}]":                                  "listed already",
		"users: [{rights: read}]":                                        "either user or group",
		"users: [{user: a}]":                                             "rights is missing",
		"users: [{user: a, rights: wirte}]":                              `did you mean "write"`,
		"users: [{user: a, rights: read, run: true}]":                    "a reader may not",
		"users: [{user: a, rights: admin, paths: x}]":                    "whole archive",
		"users: [{user: a, rights: read, paths: []}]":                    "the list is empty",
		"users: [{user: a, rights: read, paths: /}]":                     "the root",
		"users: [{user: a, rights: read, paths: 'r/*'}]":                 "no *",
		"  - {name: n, url: 'gems://n/folder'}":                          "just the node's name",
		"  - {name: n, url: 'gems://a:hunter2@n'}":                       "just the node's name",
		"  - {name: n, url: 'gems://n'}\n  - {name: m, url: 'gems://n'}": "the same place",
	} {
		_, err := loadText(t, twoStores+text+"\n")
		refused(t, err, want)
	}
}

func TestRestoredFileOpensNoPortAndGrantsNothing(t *testing.T) {
	stored, err := json.Marshal(mustLoad(t, withSites).Public())
	check(t, err)
	if strings.Contains(string(stored), "744") || strings.Contains(string(stored), "raw/ann") {
		t.Errorf("the journal has addresses or users: %s", stored)
	}
	var p Public
	check(t, json.Unmarshal(stored, &p))
	via, err := StoreFromURL("/mnt/a", "")
	check(t, err)
	path := filepath.Join(t.TempDir(), "gems.yaml")
	check(t, Restore(path, p, via, "a"))
	cfg, err := Load(path)
	check(t, err)
	equal(t, []any{cfg.Listen, cfg.Nodes.Listen, cfg.Users, cfg.Stores[2].Unconfirmed}, []any{Listen{}, "", []User{}, true})
	equal(t, []any{cfg.Site, cfg.Sites, cfg.Repair.Tradeoff}, []any{"lab", []Site{{"hpc", 0.02, 0.1, false}}, 0.0})
}
