package client

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/gems-archive/gems/internal/blob"
	"github.com/gems-archive/gems/internal/version"
)

const (
	bagManifest = "manifest-sha256.txt"
	// unfinishedManifest gets its name last, so that no validator accepts half a bag.
	unfinishedManifest = ".gems-unfinished-manifest"
)

// BagReport says what ExportBag did.
type BagReport struct {
	DownloadReport
	// Finished says that the folder is a valid bag. It is not while any file is Failed or Lost.
	Finished bool `json:"finished"`
	// LeftOut names what a bag cannot hold.
	LeftOut     []FileError `json:"left_out,omitempty"`
	MoreLeftOut int64       `json:"more_left_out,omitzero"`
}

// ExportBag makes folder a BagIt 1.0 bag (RFC 8493) of the files at path. The folder
// must be new, empty, or left by an export that did not finish, which is then continued.
func ExportBag(ctx context.Context, svc Service, path Path, folder string, opts ExportOptions) (report BagReport, err error) {
	// A mistyped path leaves no folder behind.
	if _, err := svc.List(ctx, ListRequest{Path: path, Recursive: true, Folders: true, At: opts.At, Limit: 1}); err != nil {
		return report, err
	}
	manifest, err := beginBag(folder)
	if err != nil {
		return report, err
	}
	defer func() { _ = manifest.Close() }() // It is synced before it counts.
	sum := sha256.New()
	lister := &bagLister{Service: svc, manifest: bufio.NewWriter(io.MultiWriter(manifest, sum))}
	payload := filepath.Join(folder, bagPayload)
	report.DownloadReport, err = Download(ctx, lister, path, payload+"/", DownloadOptions{At: opts.At, Replace: true, Progress: opts.Progress, OnRebuild: opts.OnRebuild})
	report.LeftOut, report.MoreLeftOut = lister.leftOut.sorted()
	if err != nil || len(report.Failed)+len(report.Lost) > 0 {
		return report, err
	}
	if err := holdsOnly(payload, report.Files); err != nil {
		return report, err
	}
	if err = errors.Join(lister.manifest.Flush(), manifest.Sync()); err == nil {
		err = finishBag(folder, Hash(sum.Sum(nil)), report.DownloadReport)
	}
	if err != nil {
		return report, fmt.Errorf("finish the bag: %w; run the command again", err)
	}
	report.Finished = true
	return report, nil
}

// beginBag returns the unfinished manifest, empty and locked.
func beginBag(folder string) (*os.File, error) {
	if folder == "" {
		return nil, Errorf(CodeUsage, "the bag's folder is empty; name a new one")
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == unfinishedManifest }) {
		return nil, Errorf(CodeUsage, "%q is not empty; name a new folder for the bag", folder)
	}
	f, err := os.OpenFile(filepath.Join(folder, unfinishedManifest), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return nil, err
	}
	// Some file systems have no locks, and that stops no export.
	if errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		err = fmt.Errorf("another export is writing %q; wait for that to end", folder)
	} else {
		err = f.Truncate(0)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// bagLister writes the manifest from the very listing that is restored, so that
// the two agree however the archive changes meanwhile.
type bagLister struct {
	Service
	manifest *bufio.Writer
	leftOut  fileErrors
}

// List implements Service.
func (b *bagLister) List(ctx context.Context, req ListRequest) (ListPage, error) {
	page, err := b.Service.List(ctx, req)
	page.Files = slices.DeleteFunc(page.Files, func(f File) bool {
		rel := exportedName(f.Path, req.Path)
		switch {
		case f.Kind == KindFolder:
			return f.Path != req.Path && !utf8.ValidString(string(rel))
		case f.Kind == KindLink:
			b.leftOut.add(f.Path, "is a link, which a bag cannot hold")
		case !utf8.ValidString(string(rel)):
			b.leftOut.add(f.Path, "has a name that is not UTF-8, which a bag cannot list; rename it with `gemsctl mv`")
		default:
			_, _ = b.manifest.WriteString(bagLine(f.SHA256, bagPayload+"/"+rel)) // Flush reports a failure.
			return false
		}
		return true
	})
	return page, err
}

// holdsOnly finds what an earlier run, or someone else, has left among the files.
func holdsOnly(payload string, files int64) error {
	var found int64
	err := filepath.WalkDir(payload, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found++
		}
		return err
	})
	if err == nil && found != files {
		err = fmt.Errorf("%q holds %d files where %d belong, so the bag would not be valid; export to a new folder", payload, found, files)
	}
	return err
}

func finishBag(folder string, manifestSum Hash, payload DownloadReport) error {
	declaration := "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
	info := fmt.Sprintf("Bag-Software-Agent: gems %s\nBagging-Date: %s\nPayload-Oxum: %d.%d\n",
		version.String(), time.Now().Format(time.DateOnly), payload.Bytes, payload.Files)
	tags := bagLine(blob.Sum([]byte(info)), "bag-info.txt") + bagLine(blob.Sum([]byte(declaration)), bagDeclaration) + bagLine(manifestSum, bagManifest)
	for name, text := range map[string]string{bagDeclaration: declaration, "bag-info.txt": info, "tag" + bagManifest: tags} {
		f, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o666)
		if err != nil {
			return err
		}
		_, err = f.WriteString(text)
		if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	dir, err := openAt(unix.AT_FDCWD, folder, folderFlags, 0)
	if err != nil {
		return err
	}
	defer closeQuietly(dir)
	var syncer diskSyncer
	if err := syncer.persistFolder(dir); err != nil {
		return err
	}
	if err := unix.Renameat(dir, unfinishedManifest, dir, bagManifest); err != nil {
		return err
	}
	return syncer.persistFolder(dir)
}
