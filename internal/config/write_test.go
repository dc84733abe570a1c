package config

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/rs/zerolog"
	"pgregory.net/rapid"

	"github.com/gems-archive/gems/policies"
)

func TestCreate(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_ENDPOINT_URL", "https://env.example.org")
	t.Setenv("AWS_REGION", "eu-west-1")
	urls := []string{"/mnt/NAS/gems", "my disk #1", "s3://bucket/a?endpoint=http://s3.example.org:9000&region=lab", "s3://bucket/a"}
	const path = "new/folder/gems.yaml"
	check(t, Create(path, urls, ""))
	cfg, err := Load(path)
	check(t, err)
	disk, err := filepath.Abs(urls[1])
	check(t, err)
	var got []string
	for _, s := range cfg.Stores {
		got = append(got, strings.TrimSpace(fmt.Sprintln(s.Name, s.URL, s.Endpoint, s.Region)))
	}
	equal(t, got, []string{
		"nas /mnt/NAS/gems", "my-disk-1 " + disk,
		"bucket s3://bucket/a http://s3.example.org:9000 lab", "bucket-2 s3://bucket/a https://env.example.org eu-west-1",
	})
	alone, err := StoreFromURL(urls[2], "")
	check(t, err)
	equal(t, alone, cfg.Stores[2])
	info, err := os.Stat(path)
	check(t, err)
	equal(t, info.Mode(), 0o640)

	check(t, Create(path, urls, ""))
	refused(t, Create(path, urls[:2], ""), "already exists")
	refused(t, Restore(path, cfg.Public(), cfg.Stores[0], "nas"), "already exists")
	refused(t, Create("other.yaml", []string{"/mnt/a", "/mnt/a/b"}, ""), "inside the other")
	refused(t, Create("other.yaml", []string{"s3://bucket?secret_key=hunter2"}, ""), "only ?endpoint")
	refused(t, Create("other.yaml", []string{"s3://key:hunter2?x@bucket"}, ""), "credentials")
	after, err := Load(path)
	check(t, err)
	equal(t, after.Public(), cfg.Public())
	left, err := filepath.Glob("*.yaml")
	check(t, err)
	equal(t, left, nil)
}

func TestSecretsStayHidden(t *testing.T) {
	cfg := mustLoad(t, "stores:\n- name: c\n  url: s3://bucket\n  access_key: 0012\n  secret_key: hunter2${GEMS_TEST_PART}\n")
	s := cfg.Stores[0]
	var out bytes.Buffer
	_, _ = fmt.Fprintf(&out, "%v %+v %#v %d %+v", s, s, s, s.SecretKey, struct{ hidden Store }{s})
	log := zerolog.New(&out)
	log.Info().Interface("store", s).Stringer("key", s.SecretKey).Send()
	check(t, json.MarshalWrite(&out, []any{s.SecretKey, cfg.Public()}))
	if strings.Contains(out.String(), "hunter2") {
		t.Errorf("leaked in %s", &out)
	}
	_, err := s.SecretKey.Resolve()
	refused(t, err, "store c: secret_key needs the environment variable GEMS_TEST_PART")
	t.Setenv("GEMS_TEST_PART", "${KEPT}")
	for secret, want := range map[Secret]string{s.AccessKey: "0012", s.SecretKey: "hunter2${KEPT}"} {
		got, err := secret.Resolve()
		check(t, err)
		equal(t, got, want)
	}
}

func TestStoredFormat(t *testing.T) {
	cfg := mustLoad(t, "stores: [{name: c, url: 's3://bucket', capacity: 1.5TiB}]\nrules: [{name: r, match: raw/, copies: 1}]")
	got, err := json.Marshal(cfg.Public())
	check(t, err)
	equal(t, string(got), `{"stores":[{"name":"c","url":"s3://bucket","access_key":"${AWS_ACCESS_KEY_ID}",`+
		`"secret_key":"${AWS_SECRET_ACCESS_KEY}","site":"c","capacity":"1536GiB","transfers":6,"stall_timeout":"1m",`+
		`"price":{"storage":0.023,"egress":0.09},"verify_budget":"1%"}],`+
		`"rules":[{"name":"r","match":["raw/**"],"copies":1,"sites":1}],`+
		`"audit":{"list":"@hourly","verify":"0 2 * * *","verify_within":"30d"},"repair":{"grace":"30m","priority":"risk"},`+
		`"gc":{"schedule":"@daily","trash":"14d","versions":"365d","max_trim":"40%"}}`)
}

func TestRestoreDistrustsTheJournal(t *testing.T) {
	cfg := mustLoad(t, twoStores+"  - {name: c, url: 's3://bucket'}\nrules: [{name: r, copies: 1}]")
	via, err := StoreFromURL("/media/moved", "")
	check(t, err)
	path := filepath.Join(t.TempDir(), "gems.yaml")
	for want, forge := range map[string]func(*Public){
		"line break":        func(p *Public) { p.Stores[2].Site = "x\n    unconfirmed: false" },
		"absolute path":     func(p *Public) { p.Stores[1].URL = "~/.ssh" },
		"nor a store's URL": func(p *Public) { p.Stores[2].URL = "S3://bucket" },
		"rules[0].copies":   func(p *Public) { p.Rules[0].Copies = 0 },
		"not UTF-8":         func(p *Public) { p.Rules[0].Name = "\xff" },
	} {
		p := cfg.Public()
		forge(&p)
		refused(t, Restore(path, p, via, "a"), want)
	}
	_, err = Public{Rules: []PublicRule{{Copies: 1, Match: []string{"["}}}}.PolicyRules()
	refused(t, err, "not a valid pattern")

	check(t, Restore(path, cfg.Public(), via, "a"))
	restored, err := Load(path)
	check(t, err)
	equal(t, restored.Stores[0].URL, "/media/moved")
	equal(t, restored.Stores[2].Unconfirmed, true)
}

func randomFile(t *rapid.T) string {
	awkward := rapid.OneOf(
		rapid.StringMatching(`[a-z0-9é:#'"&@%|>,-][a-z0-9é :#'"&@%|>,-]{0,8}[a-z:'"]`),
		rapid.SampledFrom([]string{"null", "no", "007", "1e3", "<<", "---", "2001-01-01", "stores"}))
	between := func(low, high int) int { return rapid.IntRange(low, high).Draw(t, "number") }
	size := func() string {
		return fmt.Sprint(between(1, 4096), rapid.SampledFrom([]string{"", " kb", ".5GiB", "TB"}).Draw(t, "unit"))
	}
	text := fmt.Sprintf("prices: {storage: 0.0%d}\nrepair: {grace: %dm, bandwidth: %s, priority: %s,\n", between(0, 9), between(0, 3), size(),
		rapid.SampledFrom(policies.Orders).Draw(t, "order"))
	text += rapid.SampledFrom([]string{"", "gems: {threshold: 0},", "gems: {coefficients: [1e9, -0.1, 0, 3], threshold: -2.5},", "gems: {samples: " + sampleRows + "},"}).Draw(t, "gems")
	text += fmt.Sprintf(" windows: [{from: '%d:30', to: '%d:00', days: %s, bandwidth: %s}, {bandwidth: unlimited}]}\nstores:\n", between(0, 23), between(0, 24),
		rapid.SampledFrom([]string{"sun", "[fri-mon, Sat]"}).Draw(t, "days"), rapid.SampledFrom([]string{"off", size()}).Draw(t, "cap"))
	for i := range between(1, 4) {
		url := rapid.SampledFrom([]string{"/mnt", "s3://bucket"}).Draw(t, "base") + fmt.Sprintf("/%d/", i)
		text += fmt.Sprintf("- {name: %d, url: %q, site: %q, capacity: %s, grace: %dm, stall_timeout: %dms, verify_budget: %d.%d%%, price: {egress: %d}}\n",
			i, url+strings.ReplaceAll(awkward.Draw(t, "folder"), "#", "_"), awkward.Draw(t, "site"), size(),
			between(0, 3), between(1, 1e9), between(0, 99), between(0, 999), between(0, 1))
	}
	text += "rules:\n"
	for i := range between(0, 3) {
		copies := between(1, 4)
		text += fmt.Sprintf("- {name: %q, match: [%q], copies: %d, min_copies: %d, sites: %d, stores: [0], derivable: %t, value: %d.5, expect_put_every: %dh}\n",
			fmt.Sprint(awkward.Draw(t, "name"), i), awkward.Draw(t, "pattern"), copies, between(1, copies), between(1, copies), between(0, 1) == 1, between(0, 9), between(1, 99))
	}
	return text
}

func TestRestoreKeepsRulesAndStores(t *testing.T) {
	scratch := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(scratch, "")
		check(t, err)
		check(t, os.WriteFile(dir+"/old.yaml", []byte(randomFile(t)), 0o600))
		old, err := Load(dir + "/old.yaml")
		check(t, err)
		stored, err := json.Marshal(old.Public())
		check(t, err)
		var p Public
		check(t, json.Unmarshal(stored, &p))
		via := rapid.SampledFrom(old.Stores).Draw(t, "via")
		check(t, Restore(dir+"/new.yaml", p, via, via.Name))
		restored, err := Load(dir + "/new.yaml")
		check(t, err)

		rules, err := p.PolicyRules()
		check(t, err)
		equal(t, rules, old.Rules)
		equal(t, restored.Rules, old.Rules)
		equal(t, restored.Repair, old.Repair)
		equal(t, restored.Public(), old.Public())
		for i, s := range old.Stores {
			s.Unconfirmed = s.Kind == KindS3 && s.Name != via.Name
			equal(t, restored.Stores[i], s)
		}
	})
}
