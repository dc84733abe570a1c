// Package packaging holds the script that builds the .deb and the tarball.
package packaging

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gems-archive/gems/internal/tooltest"
)

var programs = []string{"gemsctl", "gemsd", "gemsnode"}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.2000s", part, text)
		}
	}
}

func TestPackages(t *testing.T) {
	tooltest.Require(t, "dpkg-deb")
	// The build cache has nothing that was compiled with -trimpath.
	t.Setenv("GOFLAGS", "-buildvcs=false")
	t.Setenv("GEMS_VERSION", "1.2.0-rc1")
	out := t.TempDir()
	tooltest.Run(t, ".", "./build", out)
	deb := filepath.Join(out, "gems_1.2.0~rc1_"+strings.TrimSpace(tooltest.Run(t, out, "dpkg", "--print-architecture"))+".deb")

	t.Run("tarball", func(t *testing.T) {
		root := t.TempDir()
		tooltest.Run(t, root, "sh", "-ec", `mkdir -p usr/local; tar -xzf "$0"/gems-1.2.0-rc1-linux-*.tar.gz -C usr/local --strip-components=1`, out)
		checkInstalled(t, root, "/usr/local")
		wantText(t, read(t, root, "usr/local/share/zsh/site-functions/_gemsctl"), "#compdef")
	})
	t.Run("deb", func(t *testing.T) {
		root := t.TempDir()
		tooltest.Run(t, root, "dpkg-deb", "--extract", deb, ".")
		checkInstalled(t, root, "/usr")
		wantText(t, read(t, root, "usr/share/zsh/vendor-completions/_gemsctl"), "#compdef")
	})
	t.Run("purge keeps the archive", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("only root can give the state folder to the service's user")
		}
		root := t.TempDir()
		dpkg := func(args ...string) {
			tooltest.Run(t, root, "dpkg", append([]string{"--root", root, "--log", os.DevNull, "--force-script-chrootless", "--force-depends", "--force-bad-path", "--force-unsafe-io"}, args...)...)
		}
		tooltest.Run(t, root, "mkdir", "-p", "etc", "var/lib/dpkg")
		dpkg("--install", deb)
		owner := strings.TrimSpace(tooltest.Run(t, root, "stat", "--format", "%u:%g", "var/lib/gems"))
		wantText(t, read(t, root, "etc/passwd"), "gems:x:"+owner+":", "gemsnode:x:")
		tooltest.Run(t, root, "sh", "-ec", "echo kept >var/lib/gems/catalog.db; echo kept >etc/gems/key")
		dpkg("--purge", "gems")
		wantText(t, read(t, root, "var/lib/gems/catalog.db")+read(t, root, "etc/gems/key"), "kept\nkept\n")
		if _, err := os.Stat(filepath.Join(root, "usr/bin/gemsd")); err == nil {
			t.Error("gemsd is still installed")
		}
	})
}

// checkInstalled looks at what was unpacked under a prefix of root.
func checkInstalled(t *testing.T, root, prefix string) {
	dir := filepath.Join(root, prefix)
	for _, program := range programs {
		wantText(t, tooltest.Run(t, dir, filepath.Join(dir, "bin", program), "--version"), program)
		wantText(t, tooltest.Run(t, dir, "gzip", "-dc", "share/man/man1/"+program+".1.gz"), ".SH OPTIONS")
		wantText(t, read(t, dir, "share/fish/vendor_completions.d", program+".fish"), "complete -c "+program)
		tooltest.Run(t, dir, "bash", "-n", "share/bash-completion/completions/"+program)
	}
	page := tooltest.Run(t, dir, "gzip", "-dc", "share/man/man1/gemsctl-put.1.gz")
	const zeroWidth = `\&`
	wantText(t, strings.ReplaceAll(page, zeroWidth, ""), "--manifest", "'*.tmp' or 'cache/**'")
	wantText(t, read(t, dir, "share/gems/monitoring/gems-alerts.yml"), "GemsDown")
	wantText(t, read(t, dir, "share/doc/gems/copyright"), "Apache License", "github.com/spf13/cobra")
	users := read(t, dir, "lib/sysusers.d/gems.conf")
	for program, user := range map[string]string{"gemsd": "gems", "gemsnode": "gemsnode"} {
		unit := read(t, dir, "lib/systemd/system", program+".service")
		wantText(t, unit, "\nExecStart="+prefix+"/bin/"+program+" ", "\nUser="+user+"\n")
		wantText(t, users, "\nu "+user+" ")

		// systemd wants to find the program, which is under root.
		file := filepath.Join(t.TempDir(), program+".service")
		unit = strings.NewReplacer("ExecStart=", "ExecStart="+root, "ExecReload=/bin/kill", "ExecReload=/bin/true").Replace(unit)
		if err := os.WriteFile(file, []byte(unit), 0o644); err != nil {
			t.Fatal(err)
		}
		if said := tooltest.Run(t, dir, "systemd-analyze", "verify", "--man=no", file); strings.Contains(said, program+".service") {
			t.Error(said)
		}
	}
}

// The thresholds are in tenths, a little above what the units score.
func TestUnitsStayHardened(t *testing.T) {
	for unit, threshold := range map[string]string{"gemsd.service": "33", "gemsnode.service": "20"} {
		wantText(t, read(t, "../configs", unit), "\nNoNewPrivileges=yes\n", "\nProtectSystem=strict\n")
		tooltest.Run(t, "../configs", "systemd-analyze", "security", "--offline=true", "--threshold="+threshold, "./"+unit)
	}
}

// Each of these would improve the score, and keep every recipe from being confined.
func TestDaemonsUnitLetsRecipesBeConfined(t *testing.T) {
	unit := read(t, "../configs/gemsd.service")
	for _, setting := range []string{"ProtectKernelTunables", "ProtectKernelLogs", "ProtectHostname", "MemoryDenyWriteExecute", "ProcSubset", "SystemCallFilter=~"} {
		if strings.Contains(unit, "\n"+setting) {
			t.Errorf("the unit sets %s", setting)
		}
	}
	wantText(t, unit, "\nRestrictNamespaces=user mnt pid net ipc uts\n", " pivot_root ", " landlock_restrict_self")
}
