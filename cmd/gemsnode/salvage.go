package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config/atomicfile"
	"github.com/gems-archive/gems/internal/stream/mirror"
)

func (a *app) salvageCommand() *cobra.Command {
	var from int64
	var into string
	cmd := &cobra.Command{
		Use:   "salvage [NUMBER]",
		Short: "List, or print, the records that this node mirrored and gemsd has lost",
		Long: `A mirror sets its unsealed records aside when gemsd no longer has them. With no
argument this lists them, and with one it prints those of that entry, which can
be published again. They stay until you delete the entry's folder.`,
		Example: "  gemsnode salvage\n  gemsnode salvage 2849113 | gemsctl stream publish lab/thermo-lost",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.action(func(cmd *cobra.Command, stateDir string, args []string) error {
			list, err := mirror.ListSetAside(stateDir)
			if len(args) == 0 {
				return cmp.Or(printSetAside(cmd.OutOrStdout(), stateDir, list), err)
			}
			i := slices.IndexFunc(list, func(aside mirror.SetAside) bool { return aside.Folder == args[0] })
			switch {
			case i < 0:
				return cmp.Or(err, client.Errorf(client.CodeUsage, "no entry has that number; `gemsnode salvage` lists them"))
			case into != "":
				return salvageInto(cmd.ErrOrStderr(), list[i], stateDir, from, into)
			case list[i].Format == client.FormatBytes:
				return client.Errorf(client.CodeUsage, "these records are not lines; give --into FOLDER, for a file each")
			}
			out := bufio.NewWriter(cmd.OutOrStdout())
			err = list[i].Read(stateDir, from, inlineOnly(cmd.ErrOrStderr(), func(r client.Record) error {
				_, _ = out.Write(r.Data) // the next write repeats the error
				return out.WriteByte('\n')
			}))
			return cmp.Or(out.Flush(), err)
		}),
	}
	cmd.Flags().Int64Var(&from, "from", 0, "leave out the records before `POSITION`")
	cmd.Flags().StringVar(&into, "into", "", "write each record to a file in `FOLDER`, named by its position")
	return cmd
}

func printSetAside(out io.Writer, stateDir string, list []mirror.SetAside) (err error) {
	if len(list) == 0 {
		_, err = fmt.Fprintln(out, "Nothing has been set aside.")
	}
	for _, aside := range list {
		_, err = fmt.Fprintf(out, "%s: %d records of %q from position %d, the last at %s, in %s\n",
			aside.Folder, aside.Records, aside.Name, aside.From, aside.Last.Format(time.RFC3339), aside.Path(stateDir))
	}
	return err
}

func salvageInto(notes io.Writer, aside mirror.SetAside, stateDir string, from int64, folder string) error {
	return aside.Read(stateDir, from, inlineOnly(notes, func(r client.Record) error {
		path := filepath.Join(folder, fmt.Sprintf("%019d", r.Position))
		err := atomicfile.Create(path, r.Data, 0o600)
		if errors.Is(err, os.ErrExist) {
			return fmt.Errorf("%s exists; choose an empty folder", path)
		}
		return err
	}))
}

// inlineOnly names the large records, which were files of the archive from the start.
func inlineOnly(notes io.Writer, write func(client.Record) error) func(client.Record) error {
	return func(r client.Record) error {
		if r.File == nil {
			return write(r)
		}
		_, err := fmt.Fprintf(notes, "record %d is left out: it is the archive's file %q\n", r.Position, r.File.Path)
		return err
	}
}
