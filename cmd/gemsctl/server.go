package main

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

// maxTokenFile is far more than a token takes.
const maxTokenFile = 4096

// server is the gemsd to reach over the network, if any. A configuration named on
// the command line comes before the environment.
func (a *app) server() string {
	if a.configFlag != "" {
		return ""
	}
	return cmp.Or(a.serverFlag, os.Getenv("GEMS_SERVER"))
}

// checkServerFlags keeps a command from acting on another archive than was meant.
func (a *app) checkServerFlags(cmd *cobra.Command, _ []string) error {
	switch {
	case cmd.Flags().Changed("server") && a.serverFlag == "":
		return errors.New("--server is empty")
	case a.serverFlag != "" && a.configFlag != "":
		return errors.New("--server and --config each name an archive; give one")
	case a.tokenFile != "" && a.server() == "":
		return errors.New("--token-file goes with --server or $GEMS_SERVER")
	}
	return nil
}

// needLocal refuses what works on the control host's own files.
func (a *app) needLocal() error {
	if a.server() != "" {
		return usagef("this command works on a configuration file, not on a server; run it on the control host, without --server and $GEMS_SERVER")
	}
	return nil
}

// serverOptions has the server and the user's token.
func (a *app) serverOptions() (client.TLSOptions, error) {
	opts := client.TLSOptions{Server: a.server(), Token: os.Getenv("GEMS_TOKEN")}
	if a.tokenFile != "" {
		var err error
		if opts.Token, err = readToken(a.tokenFile); err != nil {
			// The name is left out, as it may be the token itself.
			if inner, ok := errors.AsType[*fs.PathError](err); ok {
				err = inner.Err
			}
			return opts, usagef("cannot read --token-file (%v); give the path of a file that holds the token", err)
		}
	} else if opts.Token == "" {
		return opts, usagef("a server needs a token; set $GEMS_TOKEN or pass --token-file, with one from the admin's `gemsctl token add`")
	}
	return opts, nil
}

// readToken also takes the byte-order marks and the UTF-16 that Windows saves.
func readToken(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxTokenFile), unicode.BOMOverride(transform.Nop)))
	return string(text), err
}

func (a *app) dialServer() (connection, error) {
	opts, err := a.serverOptions()
	if err != nil {
		return nil, err
	}
	// In the archive, the token would be there for every reader.
	if file, err := filepath.Abs(a.tokenFile); err == nil && a.tokenFile != "" {
		a.ownFolders = []string{file, config.ThroughLinks(file)}
	}
	return client.DialTLS(opts)
}
