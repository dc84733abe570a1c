// Package systemd fits the gemsd unit to a configuration and installs it. It
// writes files only; starting the service is left to the operator.
package systemd

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/configs"
	"github.com/gems-archive/gems/internal/config"
)

const (
	unitPath        = "/etc/systemd/system/gemsd.service"
	credentialsPath = "/etc/gems/gemsd.env"

	rootCapabilities = "CAP_DAC_OVERRIDE CAP_FOWNER CAP_SETFCAP CAP_SETGID CAP_SETUID"
)

// Options override what Fit would choose.
type Options struct {
	// User defaults to the owner of the state folder, or else the caller.
	User string
	// Group defaults to the user's own. Its members may use the socket.
	Group string
	// Binary defaults to the gemsd beside this program, or else on the PATH.
	Binary string
}

// Install is a fitted unit, not yet written.
type Install struct {
	Unit            string `json:"unit"`
	UnitPath        string `json:"unit_path"`
	CredentialsPath string `json:"credentials_path"`
	ConfigPath      string `json:"config_path"`
	User            string `json:"user"`
	Group           string `json:"group"`
	// Variables are the names that the credentials file must set.
	Variables []string `json:"variables"`
	// NextSteps are what the operator does after Write, in order.
	NextSteps []string `json:"next_steps"`
}

// Fit makes the unit that runs gemsd on cfg.
func Fit(cfg *config.Config, opts Options) (Install, error) {
	runAs, err := chooseAccount(cfg.StateDir, opts)
	if err != nil {
		return Install{}, err
	}
	binary, err := findBinary(opts.Binary)
	if err != nil {
		return Install{}, err
	}
	writable := []string{cfg.StateDir}
	for _, s := range cfg.Stores {
		if s.Kind == config.KindDir {
			writable = append(writable, s.URL)
		}
	}
	if cfg.Recipes.Scratch != "" {
		writable = append(writable, cfg.Recipes.Scratch)
	}
	needed := slices.Concat(writable, []string{cfg.File, binary}, cfg.Recipes.Programs)
	for _, s := range cfg.Stores {
		needed = append(needed, filesOf(s)...)
	}
	for _, pool := range cfg.Pools {
		needed = append(needed, filesOf(pool.Member)...)
	}
	if command := cfg.Notify.Command; len(command) > 0 {
		needed = append(needed, command[0])
	}
	for _, text := range slices.Concat(needed, slices.Collect(maps.Values(cfg.PathEnv))) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return Install{}, client.Errorf(client.CodeUsage, "a systemd unit cannot hold the path %q; rename it", text)
		}
	}
	var environment []string
	for _, name := range slices.Sorted(maps.Keys(cfg.PathEnv)) {
		environment = append(environment, name+"="+cfg.PathEnv[name])
	}
	settings := map[string][]string{
		"User":              {runAs.user},
		"Group":             {runAs.group},
		"ExecStart":         {quote(binary) + configArgument(cfg.File)},
		"Environment":       quoteEach("", environment),
		"RequiresMountsFor": {quote(cfg.StateDir)},
		"ReadWritePaths":    quoteEach("-", writable),
	}
	if anyWithin(needed, "/home", "/root", "/run/user") {
		settings["ProtectHome"] = []string{"read-only"}
	}
	if anyWithin(needed, "/tmp", "/var/tmp") {
		settings["PrivateTmp"] = []string{"no"}
	}
	if runAs.uid == "0" {
		// The first lets root write to a store that another user owns. The rest
		// let it run recipes as nobody, and clear up after them.
		settings["CapabilityBoundingSet"] = []string{rootCapabilities}
	}
	install := Install{
		Unit:            replaceSettings(configs.Unit, settings),
		UnitPath:        unitPath,
		CredentialsPath: credentialsPath,
		ConfigPath:      cfg.File,
		User:            runAs.user,
		Group:           runAs.group,
		Variables:       slices.Compact(slices.Sorted(slices.Values(cfg.SecretVariables()))),
	}
	install.NextSteps = install.nextSteps(cfg.StateDir, binary, runAs)
	return install, nil
}

// filesOf lists the files that opening a store reads.
func filesOf(s config.Store) []string {
	return slices.DeleteFunc([]string{s.IdentityFile, s.KnownHosts, s.KeyFile, s.CAFile}, func(path string) bool { return path == "" })
}

func (in Install) nextSteps(stateDir, binary string, runAs account) []string {
	var steps []string
	if runAs.uid == "" {
		steps = append(steps, "Create the user: sudo useradd --system "+in.User)
	}
	if _, err := os.Stat(binary); err != nil {
		steps = append(steps, "Install gemsd as "+binary)
	}
	if owner := ownerOf(stateDir); owner == "" {
		steps = append(steps, fmt.Sprintf("Create %s for %s:%s, then run `gemsctl init` as %[2]s", stateDir, in.User, in.Group))
	} else if owner != runAs.uid {
		steps = append(steps, fmt.Sprintf("Make %s:%s the owner of %s and all in it", in.User, in.Group, stateDir))
	}
	if ownerOf(in.ConfigPath) != runAs.uid {
		steps = append(steps, fmt.Sprintf("Let %s read %s and write to each directory store", in.User, in.ConfigPath))
	}
	if len(in.Variables) > 0 {
		steps = append(steps, fmt.Sprintf("Fill in %s: sudoedit %s", strings.Join(in.Variables, ", "), in.CredentialsPath))
	}
	return append(steps, "Start it: sudo systemctl daemon-reload && sudo systemctl enable gemsd && sudo systemctl restart gemsd")
}

func findBinary(named string) (string, error) {
	if named == "" {
		named = "/usr/local/bin/gemsd"
		candidates := []string{"gemsd"}
		if self, err := os.Executable(); err == nil {
			candidates = []string{filepath.Join(filepath.Dir(self), "gemsd"), "gemsd"}
		}
		for _, candidate := range candidates {
			if found, err := exec.LookPath(candidate); err == nil {
				named = found
				break
			}
		}
	}
	binary, err := filepath.Abs(named)
	if err != nil {
		return "", fmt.Errorf("find gemsd: %w", err)
	}
	if strings.ContainsAny(binary, `"'\`) {
		return "", client.Errorf(client.CodeUsage, "systemd runs no program with a quote or backslash in its path; move %q", binary)
	}
	return binary, nil
}

// anyWithin reports whether a path, or where its links lead, is in one of dirs.
func anyWithin(paths []string, dirs ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		resolved := config.ThroughLinks(path)
		return slices.ContainsFunc(dirs, func(dir string) bool { return config.Within(path, dir) || config.Within(resolved, dir) })
	})
}
