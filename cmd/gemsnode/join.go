package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/mesh"
	"github.com/gems-archive/gems/internal/node"
)

// maxToken bounds what is read from a file that may be the wrong one.
const maxToken = 4 << 10

// settings are the flags that set a key of the node's file.
var settings = []struct {
	flag, usage string
	isPath      bool
}{
	{"listen", "listen on `HOST:PORT` (default " + config.DefaultNodeListen + ")", false},
	{"advertise", "tell the others to dial `HOST:PORT` (default: the address that gemsd sees)", false},
	{"folder", "serve `FOLDER` as the store gems://NAME (default: only relay)", true},
	{"socket", "meet put and get on this machine at `SOCKET` (default " + client.DefaultNodeSocket + ")", true},
	{"bandwidth", "send, and receive, no more than `RATE`, such as 50MB/s", false},
	{"capacity", "keep no more than `SIZE` in the folder, such as 2TB", false},
	{"stream-space", "keep no more than `SIZE` of streams, or with 0 none (default 1GB, or a tenth of the capacity if less)", false},
	{"stages", "let gemsd run up to `N` stages of users' pipelines here at once (default: none)", false},
	{"nats-credentials", "log in to an outside NATS cluster with `FILE`", true},
	{"nats-ca", "trust the certificates in `FILE` for an outside NATS cluster", true},
}

func (a *app) joinCommand() *cobra.Command {
	var tokenFile string
	cmd := &cobra.Command{
		Use:   "join TOKEN",
		Short: "Join an archive, with a token from `gemsctl node add`",
		Long: `Make a key, have gemsd accept it, and write ` + config.NodeFile + ` in the state folder.
Other users can see a command line, so give - to read the token from stdin, or
use --token-file. Joining again keeps the folder's data, and the settings that
no flag changes; an empty value removes one.`,
		Example: "  gemsnode join --folder /data/gems --capacity 2TB --bandwidth 50MB/s - < token",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 || (len(args) == 1) == (tokenFile != "") {
				return client.Errorf(client.CodeUsage, "give one token, or - to read it from stdin, or --token-file")
			}
			return nil
		},
		RunE: a.action(func(cmd *cobra.Command, stateDir string, args []string) error {
			token, err := readToken(cmd.InOrStdin(), tokenFile, args)
			if err != nil {
				return client.Errorf(client.CodeUsage, "%v", err)
			}
			values, err := givenSettings(cmd)
			if err != nil {
				return err
			}
			cfg, err := node.Join(cmd.Context(), stateDir, token, values)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Joined as %s, in site %s. The settings are in %s. Now start gemsnode.\n",
				cfg.Name, cfg.Site, filepath.Join(stateDir, config.NodeFile))
			return err
		}),
	}
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "read the token from `FILE`")
	for _, s := range settings {
		cmd.Flags().String(s.flag, "", s.usage)
	}
	return cmd
}

func readToken(in io.Reader, file string, args []string) (mesh.Token, error) {
	if file != "" {
		opened, err := os.Open(file)
		if err != nil {
			return mesh.Token{}, err
		}
		defer opened.Close() //nolint:errcheck // it is only read
		in = opened
	} else if args[0] != "-" {
		return mesh.ParseToken(args[0])
	}
	text, err := io.ReadAll(io.LimitReader(in, maxToken))
	if err != nil {
		return mesh.Token{}, err
	}
	return mesh.ParseToken(string(text))
}

func givenSettings(cmd *cobra.Command) (_ map[string]string, err error) {
	values := map[string]string{}
	for _, s := range settings {
		flag := cmd.Flags().Lookup(s.flag)
		if !flag.Changed {
			continue
		}
		value := flag.Value.String()
		// In the file, a relative path would start from the state folder.
		if s.isPath && value != "" && !strings.HasPrefix(value, "~") {
			if value, err = filepath.Abs(value); err != nil {
				return nil, err
			}
		}
		values[strings.ReplaceAll(s.flag, "-", "_")] = value
	}
	return values, nil
}
