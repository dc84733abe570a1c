package systemd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config/atomicfile"
)

const credentialsHeader = `# Credentials for gemsd, one NAME=value a line. systemd reads this file as root.
# After a change: systemctl restart gemsd
`

// Write installs the unit and the credentials file under root, normally "/".
// An existing credentials file keeps its text, and gains the names it lacks.
func (in Install) Write(root string) error {
	unit := filepath.Join(root, in.UnitPath)
	if old, err := os.ReadFile(unit); err == nil && !strings.Contains(string(old), configArgument(in.ConfigPath)+"\n") {
		// Replacing it would quietly leave another archive unwatched.
		return client.Errorf(client.CodeUsage, "%s exists and does not run %s; remove it first if it should be replaced", unit, in.ConfigPath)
	}
	err := in.writeCredentials(filepath.Join(root, in.CredentialsPath))
	if err == nil {
		err = atomicfile.Replace(unit, []byte(in.Unit), 0o644)
	}
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("install the service: %w; run the command with sudo and --config %s", err, in.ConfigPath)
	} else if err != nil {
		return fmt.Errorf("install the service: %w", err)
	}
	return nil
}

func (in Install) writeCredentials(path string) error {
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var missing string
	for _, name := range in.Variables {
		if !regexp.MustCompile(`(?m)^\s*` + regexp.QuoteMeta(name) + `\s*=`).Match(old) {
			missing += name + "=\n"
		}
	}
	switch {
	case err != nil:
		return atomicfile.Create(path, []byte(credentialsHeader+missing), 0o600)
	case missing == "":
		return nil
	}
	return atomicfile.Replace(path, []byte(strings.TrimSuffix(string(old), "\n")+"\n"+missing), 0o600)
}
