package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

const everyKind = `stores:
  - {name: a, url: /mnt/a, encrypt: {key_file: /keys/one}}
  - {name: b, url: /mnt/b, encrypt: {key_file: /keys/one}}
  - {name: c, url: /mnt/c, encrypt: {key_file: /keys/two}}
  - {name: s, url: "sftp://ann@host/~/gems", identity_file: /keys/id, known_hosts: /keys/hosts, ssh_command: sshpass -p hunter2 ssh,
     remote_hash: true, purge_after: 60d, max_files: 1000}
  - {name: ch, url: "chirp://host/gems", auth: "Unix, address", remote_hash: false}
  - {name: p, url: s3://bucket/p, profile: lab, ca_file: /keys/ca, addressing: host, storage_class: standard_ia}
  - {name: t, url: s3://bucket/t, session_token: hunter2}
pools: [{name: v, catalog: "host:9097", owner: ann, match: "*.edu", min_free: 1GB, max_servers: 3, path: lab/, encrypt: {key_file: /keys/one}}]
rules: [{name: r, copies: 2, stores: [v], pool_only: true, evict: true, host_programs: true}]
prices: {compute: 0}
plan: {schedule: "@daily", max_rebuild: 5m, reuse: 0}
recipes: {executor: slurm, scratch: /shared, parallel: 2, timeout: 1h, programs: /opt, slurm: {partition: p, account: a, args: [--export=T=hunter2]}}
`

func TestRemoteURLs(t *testing.T) {
	for text, want := range map[string]Remote{
		"sftp://host/x":                         {"", "host", "/x"},
		"SFTP://ann@host:2222//my%20x/./é/":     {"ann", "host:2222", "/my x/é"},
		"sftp://ann@lab.edu@host:/~/a@b/100%25": {"ann@lab.edu", "host", "/~/a@b/100%"},
		"chirp://[::1]:9094/":                   {"", "[::1]:9094", "/"},
	} {
		s, err := StoreFromURL(text, "")
		check(t, err)
		got, err := s.Remote()
		check(t, err)
		equal(t, got, want)
		again, err := StoreFromURL(s.URL, "")
		check(t, err)
		equal(t, again, s)
		equal(t, s.RemoteHash, s.Kind == KindChirp)
	}
	s, err := StoreFromURL("sftp://login.example.edu/x?identity_file=/id&ssh_command=ssh+-J+gate", "/key")
	check(t, err)
	equal(t, []string{s.Name, s.IdentityFile, s.SSHCommand, s.KeyFile}, []string{"login", "/id", "ssh -J gate", "/key"})
}

func TestPlanDefaults(t *testing.T) {
	cfg := mustLoad(t, twoStores+"rules: [{match: a, copies: 1, evict: true}, {match: b, copies: 1, evict: true, max_rebuild: 1m}, {copies: 1}]")
	equal(t, cfg.Plan, Plan{MaxRebuild: time.Hour, Reuse: 0.1, Prices: Prices{0.023, 0.085}})
	equal(t, cfg.Recipes, Recipes{Executor: ExecutorLocal, Timeout: day})
	equal(t, cfg.Stores[0].Price, Price{})
	equal(t, []time.Duration{cfg.Rules[0].MaxRebuild, cfg.Rules[1].MaxRebuild, cfg.Rules[2].MaxRebuild}, []time.Duration{time.Hour, time.Minute, 0})
}

func TestRemoteRefusals(t *testing.T) {
	store := func(keys string) string { return twoStores + "  - {name: c, " + keys + "}\n" }
	for _, c := range [][2]string{
		{store("url: 'sftp://u:hunter2/x@host/x'"), "password"},
		{store("url: 'sftp://u@lab:hunter2@host/x'"), "password"},
		{store("url: 'sftp://u@lab:hunter2/x@host/x'"), "write the URL as"},
		{store("url: 'sftp://host/x?password=hunter2'"), "write the URL as"},
		{store("url: 'sftp://host'"), "write the URL as"},
		{store("url: 'sftp://-oProxyCommand/x'"), "host or host:port"},
		{store("url: 'sftp://-l@host/x'"), "write the URL as"},
		{store("url: 'sftp://host:65536/x'"), "65535"},
		{store("url: 'sftp://host/a/%2e%2e/b'"), ".."},
		{store("url: 'sftp://host/a%0Ab'"), "invisible"},
		{store("url: 'chirp://ann@host/x'"), "chirp://host:port/path"},
		{store("url: 'ann@host:/x'"), "sftp://user@host/path"},
		{store("url: 'sftp://host/x'") + "  - {name: d, url: 'sftp://HOST:22/x/y'}", "inside the other"},
		{store("url: /c, ssh_command: ssh"), "only an SFTP store"},
		{store("url: /c, remote_hash: true"), "SFTP or Chirp"},
		{store("url: 'sftp://host/x', auth: unix"), "only a Chirp store"},
		{store("url: 'chirp://host/x', auth: kerberos"), "choose one of those"},
		{store("url: 'root@host:/data'"), "SSH server as sftp://"},
		{store("url: 'ssh://host/data'"), "SSH server as sftp://"},
		{store("url: 'sftp://host/x', password: x"), "takes no passwords"},
		{store("url: 'sftp://host/x', compression: x"), "unknown key; valid here"},
		{store("url: 'chirp://host/x', auth: adress"), `did you mean "address"`},
		{store("url: /c, encrypt: true"), "key_file"},
		{store("url: /c, encrypt: {}"), "key_file is missing"},
		{store("url: /c, encrypt: "), "key_file is missing"},
		{store("url: /c, encrypt: {key_file: /mnt/a/key}"), "inside store a"},
		{store("url: /c, encrypt: {key_file: AGE-SECRET-KEY-1hunter2}"), "the key itself"},
		{store("url: s3://bucket, profile: p, secret_key: hunter2"), "keep one"},
		{store("url: s3://bucket, storage_class: glacier"), "GLACIER_IR"},
		{store("url: s3://bucket, endpoint: 'http://host', ca_file: /ca"), "no certificate"},
		{twoStores + "pools: [{name: v}]", "catalog is missing"},
		{twoStores + "pools: [{name: A, catalog: host}]", "already a store or pool"},
		{twoStores + "pools: [{name: v, catalog: 'http://host'}]", "without a scheme"},
		{twoStores + "pools: [{name: v, catalog: host, match: '['}]", "pattern"},
		{twoStores + "pools: [{name: v, catalog: host, url: /x}]", "unknown key"},
		{twoStores + "plan: {reuse: -1}", "reads a month"},
		{twoStores + "recipes: {executor: slurm}", "needs recipes.scratch"},
		{twoStores + "recipes: {scratch: /mnt/a/x}", "inside store a"},
		{twoStores + "recipes: {programs: /mnt}", "could then read /mnt/a"},
		{twoStores + "recipes: {slurm: {args: --qos=long --mem=8G}}", "one by one"},
	} {
		_, err := loadText(t, c[0])
		refused(t, err, c[1])
	}
}

func TestPoolsCountOnlyForRulesThatNameThem(t *testing.T) {
	rules := func(keys string) error {
		cfg := mustLoad(t, twoStores+"pools: [{name: v, catalog: host, max_servers: 3}]\nrules: [{"+keys+"}]")
		return cfg.CheckRules([]Store{{Name: "v/host:9094", Pool: "v"}})
	}
	check(t, rules("copies: 4, sites: 2, stores: [a, v]"))
	check(t, rules("copies: 3, stores: [v], pool_only: true"))
	refused(t, rules("copies: 3"), "can use only 2")
	refused(t, rules("copies: 5, stores: [a, v]"), "up to 3 in v")
	refused(t, rules("copies: 3, sites: 3, stores: [a, v]"), "reach only 2")
	refused(t, rules("copies: 1, stores: [v]"), "pool_only")
}

// restoreEveryKind sends everyKind through the journal, and returns the file that comes back.
func restoreEveryKind(t *testing.T, via Store, viaName string, forge func(*Public)) (string, error) {
	stored, err := json.Marshal(mustLoad(t, everyKind).Public())
	check(t, err)
	if strings.Contains(string(stored), "hunter2") {
		t.Fatalf("a secret is in %s", stored)
	}
	var p Public
	check(t, json.Unmarshal(stored, &p))
	forge(&p)
	path := filepath.Join(t.TempDir(), "gems.yaml")
	if err := Restore(path, p, via, viaName); err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	return string(text), err
}

func TestRestoredSettingsWaitForTheOperator(t *testing.T) {
	via, err := StoreFromURL("/mnt/a", "/media/key")
	check(t, err)
	text, err := restoreEveryKind(t, via, "a", func(*Public) {})
	check(t, err)
	cfg := mustLoad(t, text)
	for _, s := range cfg.Stores {
		equal(t, s.Unconfirmed, s.Name != "a" && s.Name != "b")
	}
	equal(t, cfg.Pools[0].Member.Unconfirmed, true)
	equal(t, cfg.KeyFiles(), []string{"/keys/two", "/media/key"})
	equal(t, cfg.Recipes, Recipes{Executor: ExecutorLocal, Timeout: day})
	equal(t, cfg.Plan.Schedule.Spec, "")

	active, withheld, _ := strings.Cut(text, withheldHeader)
	confirmed := mustLoad(t, strings.ReplaceAll(active, "/media/key", "/keys/one")+strings.ReplaceAll(withheld, "# ", ""))
	want := mustLoad(t, everyKind)
	want.Stores[3].SSHCommand, want.Stores[6].SessionToken, want.Recipes.Slurm.Args = "", confirmed.Stores[6].SessionToken, nil
	for i, s := range confirmed.Stores {
		s.Unconfirmed = false
		equal(t, s, want.Stores[i])
	}
	confirmed.Pools[0].Member.Unconfirmed = false
	equal(t, []any{confirmed.Pools, confirmed.Rules, confirmed.Plan, confirmed.Recipes}, []any{want.Pools, want.Rules, want.Plan, want.Recipes})

	_, err = restoreEveryKind(t, via, "a", func(p *Public) { p.Recipes.Scratch = "x\u2028recipes: {programs: /}" })
	refused(t, err, "line break")
}

func TestStoreInHandIsReachedOnlyAsTheOperatorSaid(t *testing.T) {
	via, err := StoreFromURL("sftp://other/gems", "")
	check(t, err)
	for _, viaName := range []string{"s", "p", "ch", "a"} {
		text, err := restoreEveryKind(t, via, viaName, func(*Public) {})
		check(t, err)
		s, _ := mustLoad(t, text).Store(viaName)
		equal(t, s.URL+s.IdentityFile+s.KnownHosts+s.SSHCommand+s.KeyFile+s.Profile+s.CAFile+s.Auth, via.URL)
	}
}
