package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/policies"
)

const twoStores = "stores:\n  - {name: a, url: /mnt/a}\n  - {name: b, url: /mnt/b}\n"

type fataler interface {
	Helper()
	Fatal(...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t fataler, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatal(fmt.Sprintf("\n got %+v\nwant %+v", got, want))
	}
}

// refused asserts a usage error that says want and shows no secret or escape.
func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || client.CodeOf(err) != client.CodeUsage || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a usage error with %q", err, want)
	} else if strings.Contains(err.Error(), "hunter2") || strings.ContainsFunc(err.Error(), isHidden) {
		t.Errorf("unsafe message %q", err)
	}
}

func loadText(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "gems.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return Load(path)
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	cfg, err := loadText(t, text)
	check(t, err)
	return cfg
}

func TestExampleLoadsAndShowsEveryKey(t *testing.T) {
	text, err := os.ReadFile("../../configs/gems.yaml")
	check(t, err)
	manual, err := os.ReadFile("../../docs/configuration.md")
	check(t, err)
	check(t, mustLoad(t, string(text)).CheckRules(nil))
	for shapes := []reflect.Type{reflect.TypeFor[document]()}; len(shapes) > 0; shapes = shapes[1:] {
		shape := shapes[0]
		if shape.Kind() == reflect.Slice {
			shape = shape.Elem()
		}
		for _, field := range reflect.VisibleFields(shape) {
			if key := field.Tag.Get("key"); key != "" && !field.Anonymous {
				shapes = append(shapes, field.Type)
				if !strings.Contains(string(text), key+":") || !strings.Contains(string(manual), key) {
					t.Errorf("the example or the manual lacks %s", key)
				}
			}
		}
	}
}

func TestDefaults(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	t.Setenv("XDG_STATE_HOME", "")
	text := `
stores:
  - {name: a, url: disk/a/}
  - {name: b, url: ~/b, grace: 0}
  - {name: c, url: "file:///mnt/my%20disk"}
  - {name: aws, url: "S3://bucket//x/", price: {storage: 0.01}}
  - {name: own, url: "s3://bucket/x", endpoint: s3.example.org/}
prices: {storage: 0.005}
`
	cfg := mustLoad(t, text)
	equal(t, cfg.Stores[0], Store{
		Name: "a", URL: filepath.Dir(cfg.File) + "/disk/a", Kind: KindDir, Site: "a", Grace: 30 * time.Minute,
		Transfers: 4, StallTimeout: time.Minute, VerifyBudget: 0.01, Price: Price{Storage: 0.005},
	})
	equal(t, []string{cfg.Stores[1].URL, cfg.Stores[2].URL, cfg.Stores[3].URL, cfg.Stores[4].Endpoint},
		[]string{"/home/ann/b", "/mnt/my disk", "s3://bucket/x", "https://s3.example.org"})
	equal(t, cfg.Stores[1].Grace, 0)
	equal(t, cfg.Stores[3].Transfers, 6)
	equal(t, []Price{cfg.Stores[3].Price, cfg.Stores[4].Price}, []Price{{0.01, 0.09}, {0.005, 0}})
	equal(t, cfg.Public().GC, PublicGC{"@daily", "14d", "365d", "40%"})
	equal(t, cfg.Public().Audit, PublicAudit{"@hourly", "0 2 * * *", "30d"})
	equal(t, filepath.Dir(cfg.StateDir), "/home/ann/.local/state/gems")
	if mustLoad(t, text).StateDir == cfg.StateDir {
		t.Error("two files share a state folder")
	}
	link := filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(filepath.Dir(cfg.File), link))
	linked, err := Load(link + "/gems.yaml")
	check(t, err)
	equal(t, linked.StateDir, cfg.StateDir)
}

func TestRules(t *testing.T) {
	cfg := mustLoad(t, twoStores+"rules:\n  - {name: r, match: [/raw/, ./x/*.tif], copies: 2, stores: a}\n  - {copies: 1}\n")
	equal(t, cfg.Rules, policies.Rules{
		{Name: "r", Match: []string{"raw/**", "x/*.tif"}, Copies: 2, MinCopies: 2, Sites: 1, Stores: []string{"a"}},
		{Name: "rule-2", Copies: 1, MinCopies: 1, Sites: 1},
	})
	equal(t, []bool{cfg.HasRules, mustLoad(t, twoStores+"rules: []").HasRules, mustLoad(t, twoStores).HasRules}, []bool{true, true, false})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "stores:\n  - name: café\n    url: /mnt/a\n    keep_free: 2TB\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	want := mustLoad(t, clean).Public()
	for name, text := range map[string]string{
		"BOM":     "\ufeff" + clean,
		"UTF-16":  string(wide),
		"CRLF":    strings.ReplaceAll(clean, "\n", "\r\n"),
		"case":    strings.NewReplacer("stores", "Stores", "url", "URL", "keep_free", "Keep-Free").Replace(clean),
		"spaced":  strings.ReplaceAll(clean, "2TB", "2 tb"),
		"markers": "---\n" + clean + "gc:\n---\n",
		"merge":   clean + "    <<: {keep_free: 1GB, site: café}\n",
	} {
		t.Run(name, func(t *testing.T) { equal(t, mustLoad(t, text).Public(), want) })
	}
}

func TestRefusals(t *testing.T) {
	store := func(keys string) string { return twoStores + "  - {name: c, " + keys + "}\n" }
	s3 := func(keys string) string { return store("url: s3://bucket, " + keys) }
	rule := func(keys string) string { return twoStores + "rules:\n  - {" + keys + "}\n" }
	many := "stores:\n"
	for i := range MaxStores + 1 {
		many += fmt.Sprintf("  - {name: s%d, url: /mnt/%d}\n", i, i)
	}
	for _, c := range [][2]string{
		{"# nothing\n", "is empty"},
		{"gc: {}", "stores: none"},
		{"stores:\n\t- name: a\n", "gems.yaml:2: not valid YAML: the line is indented with a tab"},
		{"state_dir:\u00a0/x\n" + twoStores, ":1: not valid YAML: the line has a no-break space"},
		{"```yaml\n" + twoStores, "Markdown fence"},
		{"stores: caf\xe9 x", "UTF-8"},
		{twoStores + "---\ngc: {}\n", ":4: a second YAML document"},
		{twoStores + "Stores: []\n", ":4: stores: the key is already set on line 1"},
		{twoStores + strings.Repeat("#", maxFileSize), "1 MiB"},
		{"gc: &loop {<<: *loop}", "expands to more"},
		{many, "limit of 256"},
		{twoStores + "state_dir: /mnt/a/state", ":4: state_dir: state_dir /mnt/a/state is inside store a"},
		{twoStores + "gc: {trash: 14}", "gc.trash: \"14\" is not a duration"},
		{twoStores + "gc: {trash: 6M}", "not a duration"},
		{twoStores + "gc: {trash: }", "is empty"},
		{twoStores + "gc: {max_trim: 0.3}", "percentage"},
		{twoStores + "gc: {schedule: 0 0 30 2 *}", "never comes"},
		{twoStores + "gc: {schedule: CRON_TZ=UTC}", "not a schedule"},
		{twoStores + "gc: {schedule: '@every 0s'}", "at least 1s"},
		{twoStores + "repair: {priority: rsik}", `did you mean "risk"`},
		{store("url: /c, capcity: 1TB"), `:4: stores[2].capcity: unknown key; did you mean "capacity"`},
		{store("url: /c, capacity: '1,5TB'"), "not a size"},
		{store("url: /c, capacity: 9EiB"), "too large"},
		{store("url: /c, capacity: 0"), "more than 0"},
		{store("url: /c, price: {egress: NaN}"), "not a price"},
		{store("url: /c, region: x"), "only an S3 store"},
		{store(`url: /c, site: "\e[2J"`), "invisible"},
		{store("url: /c, site: A"), "letter case"},
		{store("site: x"), "url is missing"},
		{store("url: /mnt/a/inner"), "inside the other"},
		{store("url: $HOME/x"), "only ~/"},
		{store("url: 's3:/bucket'"), "a store is a folder"},
		{store("url: 'sftp://u:hunter2@host/x'"), "a password does not belong"},
		{store("url: 's3://key:hunter2/x@bucket'"), "credentials"},
		{twoStores + "  - {name: A, url: /c}", "already a store"},
		{s3("endpoint: 'https://u:hunter2@host'"), "credentials"},
		{s3("endpoint: 'https://host/?k=hunter2'"), "https://host:port"},
		{s3("secret_key:hunter2"), "colon and a space"},
		{s3("secret_key hunter2"), "unknown key"},
		{s3("secret_key: abc,hunter2"), "comma"},
		{s3("secret_key: *hunter2"), "quotes"},
		{s3("secret_key: !hunter2 "), "quotes"},
		{s3("secret_key: '${hunter2'"), "${NAME}"},
		{rule("copies: 0"), "from 1 to 255"},
		{rule("name: x"), "copies is missing"},
		{rule("copies: 1, min_copies: 2"), "above copies"},
		{rule("copies: 1, sites: 2"), "never be met"},
		{rule("copies: 1, name: default"), "built-in"},
		{rule("copies: 1, evict: maybe"), "neither true nor false"},
		{rule("copies: 1, stores: []"), "list is empty"},
		{rule("copies: 1, match: ['a[']"), ":5: rules[0].match[0]: \"a[\" is not a valid pattern"},
		{rule(`copies: 1, match: ['raw\**']`), "backslash"},
		{rule("copies: 1") + "  - {copies: 2}", "never be reached"},
	} {
		_, err := loadText(t, c[0])
		refused(t, err, c[1])
	}
}

func TestCheckRules(t *testing.T) {
	sameSite := strings.ReplaceAll(twoStores, "}", ", site: lab}")
	for keys, want := range map[string]string{
		"copies: 3":               ":4: rules[0].copies: rule \"r\" can never be met: 3 copies",
		"copies: 2, sites: 2":     "rules[0].sites",
		"copies: 1, stores: [bb]": `rules[0].stores[0]: rule "r" names the unknown store "bb"; did you mean "b"`,
	} {
		cfg := mustLoad(t, sameSite+"rules: [{name: r, "+keys+"}]")
		refused(t, cfg.CheckRules(nil), want)
		check(t, cfg.CheckRules([]Store{{Name: "bb", Site: "away"}}))
	}
}

func TestFind(t *testing.T) {
	t.Setenv("GEMS_CONFIG", "")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	found := func(flag string) string {
		path, err := Find(flag)
		check(t, err)
		return path
	}
	own, fromEnv, fromFlag := candidates("")[0], mustLoad(t, twoStores).File, mustLoad(t, twoStores).File
	check(t, Create(own, []string{"/mnt/a"}, ""))
	equal(t, found(""), own)
	t.Setenv("GEMS_CONFIG", fromEnv)
	equal(t, found(""), fromEnv)
	equal(t, found(fromFlag), fromFlag)
	_, err := Find(fromFlag + ".absent")
	refused(t, err, "gemsctl init URL...")
	path, err := NewPath(fromFlag + ".absent")
	check(t, err)
	equal(t, path, fromFlag+".absent")
}
