package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/stream/stage"
)

// storeFiles puts each item of a flow in the output folder. It never replaces a file.
func (r *run) storeFiles(ctx context.Context, results flow, at *checkpoint) error {
	r.written.Store(at.Written)
	if err := r.persist(ctx, func() error { return outageIfFailed(r.withdraw(ctx, at.Begun)) }); err != nil {
		return err
	}
	traced := len(r.Results()) > 0
	return gathered(ctx, results, at.After, func(entries []entry) error {
		items := itemsOf(entries)
		if len(items) == 0 {
			return nil
		}
		dir, err := os.MkdirTemp(string(r.scratch), "results")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // the scratch folder is cleared later
		if at.Begun, err = r.writeFiles(ctx, dir, items, traced); err != nil {
			return err
		}
		if err := cmp.Or(os.Chmod(dir, 0o755), r.save(ctx, *at)); err != nil {
			return err
		}
		if err := r.persist(ctx, func() error { return r.uploadResults(ctx, dir) }); err != nil {
			return err
		}
		at.After, at.Written, at.Begun = entries[len(entries)-1].after, at.Written+int64(len(items)), nil
		r.written.Store(at.Written)
		return r.save(ctx, *at)
	})
}

// withdraw moves the files of a put that broke off to the trash, since they may now come out differently.
// Their names were free just before, and a file with other content is someone else's.
func (r *run) withdraw(ctx context.Context, begun []client.Pin) error {
	if len(begun) == 0 {
		return nil
	}
	// The put may have reached the stores' journal and not the catalog. Any change catches up on that, even one that finds nothing.
	nothing := r.Spec.Output.Join(recordFolder).Join(client.Path(r.ID + ".none"))
	if _, err := r.svc.Remove(ctx, client.RemoveRequest{Path: nothing}); err != nil && client.CodeOf(err) != client.CodeNotFound {
		return err
	}
	for _, pin := range begun {
		found, err := r.svc.List(ctx, client.ListRequest{Path: pin.Path, Limit: 1})
		if err == nil && len(found.Files) == 1 && found.Files[0].Path == pin.Path && found.Files[0].SHA256 == pin.SHA256 {
			_, err = r.svc.Remove(ctx, client.RemoveRequest{Path: pin.Path})
		}
		if err != nil && client.CodeOf(err) != client.CodeNotFound {
			return err
		}
	}
	return nil
}

// uploadResults tells files that the archive refuses from those that no store can take now.
func (r *run) uploadResults(ctx context.Context, dir string) error {
	opts := client.PutOptions{Root: r.Spec.Output, Checksum: true, Meta: r.meta(RunKey)}
	err := upload(ctx, r.svc, dir, opts)
	if err == nil {
		return nil
	}
	preview, _ := client.Upload(ctx, r.svc, dir, client.UploadOptions{PutOptions: opts, DryRun: true, Progress: client.NoProgress}) // if it fails, so did the put
	if len(preview.Failed) > 0 {
		reason, _, _ := strings.Cut(preview.Failed[0].Reason, "; use --replace")
		return fmt.Errorf("store %q: %s; put that right, and resume the pipeline", preview.Failed[0].Path, reason)
	}
	return outageIfFailed(err)
}

// writeFiles writes results under names that the output does not have. One whose name is taken
// gets its number as well, unless it is traced to its source by name.
func (r *run) writeFiles(ctx context.Context, dir string, items []stage.Item, traced bool) ([]client.Pin, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close() //nolint:errcheck // its files are closed one by one
	pins := make([]client.Pin, len(items))
	for i, item := range items {
		name := cmp.Or(path.Clean("/" + item.Name)[1:], "item")
		for {
			pins[i].Path = r.Spec.Output.Join(client.Path(name))
			_, err := r.svc.List(ctx, client.ListRequest{Path: pins[i].Path, Limit: 1})
			if err != nil && client.CodeOf(err) != client.CodeNotFound {
				return nil, err
			}
			if _, absent := root.Lstat(name); err != nil && absent != nil {
				break
			}
			if traced {
				return nil, fmt.Errorf("the output has %q already, which is the name of a result; move that away with `gemsctl mv`, and resume the pipeline", pins[i].Path)
			}
			name = numbered(name, r.written.Load()+int64(i))
		}
		if pins[i].SHA256, err = writeFile(root, name, item); err != nil {
			return nil, err
		}
	}
	return pins, nil
}

// numbered puts a number before all of a name's suffixes.
func numbered(name string, number int64) string {
	folder, base := path.Split(name)
	stem, _, _ := strings.Cut(base[1:], ".")
	return fmt.Sprintf("%s%s~%d%s", folder, base[:1+len(stem)], number, base[1+len(stem):])
}

func writeFile(root *os.Root, name string, item stage.Item) (sum [sha256.Size]byte, err error) {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return sum, err
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return sum, err
	}
	hash := sha256.New()
	_, err = item.WriteTo(io.MultiWriter(file, hash))
	return [sha256.Size]byte(hash.Sum(nil)), errors.Join(err, file.Close())
}
