package systemd

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(stateDir, storeDir string) *config.Config {
	return &config.Config{File: "/etc/gems/my $lab.yaml", StateDir: stateDir, Stores: []config.Store{
		{Name: "disk", Kind: config.KindDir, URL: storeDir},
		{
			Name: "cloud", Kind: config.KindS3, URL: "s3://bucket",
			AccessKey: config.NewSecret("cloud", "access_key", "${KEY}"),
			SecretKey: config.NewSecret("cloud", "secret_key", "hunter2${SECRET}"),
		},
	}}
}

func wantLines(t *testing.T, unit string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(unit, "\n"+line+"\n") {
			t.Errorf("no line %s in\n%s", line, unit)
		}
	}
}

func TestFitQuotesAndStaysStrict(t *testing.T) {
	in, err := Fit(sample("/srv/state", `/mnt/100% "full"`), Options{User: "archivist", Group: "lab", Binary: "/opt/gems 1/gemsd"})
	check(t, err)
	wantLines(t, in.Unit, "User=archivist", "Group=lab", "ProtectHome=yes", "PrivateTmp=yes", "CapabilityBoundingSet=",
		`ExecStart="/opt/gems 1/gemsd" --config "/etc/gems/my $$lab.yaml"`, "EnvironmentFile=-"+in.CredentialsPath,
		"ReadWritePaths=-/srv/state", `ReadWritePaths="-/mnt/100%% \"full\""`)
	if steps := strings.Join(in.NextSteps, "\n"); !strings.Contains(steps, "useradd") || !strings.Contains(steps, "KEY, SECRET") {
		t.Errorf("steps: %s", steps)
	}
}

func TestFitOpensWhatTheConfigurationNeeds(t *testing.T) {
	me, err := user.Current()
	check(t, err)
	cfg := sample("/home/ann/no-such-state", "/var/tmp/store")
	cfg.PathEnv = map[string]string{"HOME": "/home/ann"}
	in, err := Fit(cfg, Options{})
	check(t, err)
	wantLines(t, in.Unit, "User="+me.Username, "ProtectHome=read-only", "PrivateTmp=no", "Environment=HOME=/home/ann")

	in, err = Fit(sample("/usr", "/mnt/a"), Options{})
	check(t, err)
	wantLines(t, in.Unit, "User=root")
}

func TestFitOpensWhatRecipesAndKeysNeed(t *testing.T) {
	for _, change := range []func(*config.Config){
		func(cfg *config.Config) { cfg.Recipes.Programs = []string{"/home/ann/conda"} },
		func(cfg *config.Config) { cfg.Stores[0].KeyFile = "/home/ann/key" },
	} {
		cfg := sample("/srv/state", "/mnt/a")
		cfg.Recipes.Scratch = "/scratch/gems"
		change(cfg)
		in, err := Fit(cfg, Options{User: "archivist"})
		check(t, err)
		wantLines(t, in.Unit, "ProtectHome=read-only", "ReadWritePaths=-/scratch/gems")
	}
}

func TestFitRefusesTextThatWouldAddSettings(t *testing.T) {
	for _, opts := range []Options{{User: "a\nUser=root"}, {Group: "%u"}, {Binary: "/a\nExecStartPre=/b"}, {Binary: `/a"b`}} {
		if _, err := Fit(sample("/srv/state", "/mnt/a"), opts); client.CodeOf(err) != client.CodeUsage {
			t.Errorf("%q: got %v", opts, err)
		}
	}
}

func TestWriteKeepsSecretsAndOtherArchives(t *testing.T) {
	root := t.TempDir()
	in, err := Fit(sample("/srv/state", "/mnt/a"), Options{})
	check(t, err)
	check(t, in.Write(root))
	path := filepath.Join(root, in.CredentialsPath)
	wantCredentials := func(want string) {
		t.Helper()
		got, err := os.ReadFile(path)
		check(t, err)
		info, err := os.Stat(path)
		check(t, err)
		if string(got) != want || info.Mode() != 0o600 {
			t.Errorf("got %q with mode %v, want %q", got, info.Mode(), want)
		}
	}
	wantCredentials(credentialsHeader + "KEY=\nSECRET=\n")
	check(t, os.WriteFile(path, []byte("SECRET=kept"), 0o600))
	check(t, in.Write(root))
	wantCredentials("SECRET=kept\nKEY=\n")

	in.ConfigPath = "/etc/gems/other.yaml"
	if err := in.Write(root); client.CodeOf(err) != client.CodeUsage {
		t.Errorf("replacing another archive's unit: got %v", err)
	}
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	analyze, err := exec.LookPath("systemd-analyze")
	if err != nil {
		t.Skip("systemd-analyze is not installed")
	}
	root := t.TempDir()
	binary := filepath.Join(root, "100% gemsd")
	check(t, os.WriteFile(binary, []byte("#!/bin/sh\n"), 0o700))
	in, err := Fit(sample("/srv/my state", `/mnt/50% "o'k" \x`), Options{Binary: binary})
	check(t, err)
	check(t, in.Write(root))
	out, err := exec.Command(analyze, "verify", filepath.Join(root, in.UnitPath)).CombinedOutput()
	if err != nil || strings.Contains(string(out), "gemsd.service") {
		t.Errorf("%v: %s", err, out)
	}
}
