//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/sha1"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// chirpClient keeps a plain copy of the tree on each server. The program does one
// thing at a time, so one is run for each top folder. It checks nothing that it
// copies, and its verify has the server compute SHA-1.
type chirpClient struct {
	*workspace
	// sums are by path, in hexadecimal.
	sums map[string]string
}

func newChirpClient(w *workspace) tool { return chirpClient{w, map[string]string{}} }

// start computes the hashes that verify compares with, at no cost to the client.
func (c chirpClient) start(context.Context) error {
	for _, f := range c.data.files[len(c.sums):] {
		content, err := os.ReadFile(filepath.Join(c.data.root, f.path))
		if err != nil {
			return err
		}
		c.sums[f.path] = fmt.Sprintf("%X", sha1.Sum(content))
	}
	return nil
}

func (c chirpClient) stop() error        { return nil }
func (c chirpClient) dataFolder() string { return "" }

// ask gives the client its commands on standard input.
func (c chirpClient) ask(ctx context.Context, s served, commands string) ([]byte, error) {
	cmd := command(ctx, c.home, []string{"CATALOG_HOST=" + s.server.address}, "chirp", "--auth=address", s.server.address)
	cmd.Stdin = strings.NewReader(commands)
	return output(cmd)
}

// inParallel works on every top folder of every store at once.
func (c chirpClient) inParallel(stores []place, work func(s served, top string, files []file) error) error {
	byTop := map[string][]file{}
	for _, f := range c.data.files {
		top, _, _ := strings.Cut(f.path, "/")
		byTop[top] = append(byTop[top], f)
	}
	var group errgroup.Group
	for _, store := range stores {
		for top, files := range byTop {
			group.Go(func() error { return work(store.(served), top, files) })
		}
	}
	return group.Wait()
}

func (c chirpClient) actions() map[task]action {
	each := func(stores []place, line func(folder, top string) string) func(context.Context) error {
		return func(ctx context.Context) error {
			return c.inParallel(stores, func(s served, top string, _ []file) error {
				_, err := c.ask(ctx, s, line(s.folder+"/"+top, top)+"\n")
				return err
			})
		}
	}
	first := c.stores[:1]
	put := func(stores []place, from string) func(context.Context) error {
		return each(stores, func(folder, top string) string { return "put " + filepath.Join(from, top) + " " + folder })
	}
	get := action{
		prepare: func(context.Context) error { return emptyFolder(c.restored()) },
		run:     each(first, func(folder, top string) string { return "get " + folder + " " + filepath.Join(c.restored(), top) }),
	}
	// It is told which store was damaged.
	damaged := c.stores[victim].(served).server
	repair := action{run: each(first, func(folder, _ string) string { return "thirdput " + folder + " " + damaged.address + " " + folder })}
	if damaged.link != nil && !c.data.smallFiles() {
		// On a long link thirdput is far slower than going through the client.
		repair = action{prepare: get.prepare, run: func(ctx context.Context) error {
			if err := get.run(ctx); err != nil {
				return err
			}
			return put(c.stores[victim:], c.restored())(ctx)
		}}
	}
	return map[task]action{
		taskPut:    {run: put(c.stores, c.data.root)},
		taskGet:    get,
		taskRepair: repair,
		taskVerify: {run: c.verify},
	}
}

func (c chirpClient) verify(ctx context.Context) error {
	return c.inParallel(c.stores, func(s served, _ string, files []file) error {
		var commands strings.Builder
		for _, f := range files {
			commands.WriteString("hash sha1 " + s.folder + "/" + f.path + "\n")
		}
		out, err := c.ask(ctx, s, commands.String())
		out = bytes.ToUpper(out)
		if i := slices.IndexFunc(files, func(f file) bool { return !bytes.Contains(out, []byte(c.sums[f.path])) }); err == nil && i >= 0 {
			return fmt.Errorf("%s has the wrong hash: %s", files[i].path, tail(out))
		}
		return err
	})
}
