package executor

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	gzipMagic  = "\x1f\x8b"
	zstdMagic  = "\x28\xb5\x2f\xfd"
	bzip2Magic = "BZh"
	// maxManifest is far above any real list of layers.
	maxManifest = 4 << 20
)

// sniffImage tells an image from an executable, and refuses what is neither.
func sniffImage(file string) (bool, error) {
	f, err := os.Open(file)
	if err != nil {
		return false, err
	}
	defer func() { _ = f.Close() }()
	start, err := io.ReadAll(io.LimitReader(f, 512))
	if err != nil {
		return false, err
	}
	has := func(offset int, magic string) bool {
		return len(start) >= offset && bytes.HasPrefix(start[offset:], []byte(magic))
	}
	name := filepath.Base(file)
	switch {
	case has(32, "SIF_MAGIC"):
		return false, failf("%q is a SIF image; convert it with `apptainer build --sandbox DIR FILE` and `tar -C DIR -czf image.tar.gz .`", name)
	case has(0, "hsqs"):
		return false, failf("%q is a SquashFS image; convert it with `unsquashfs -d DIR FILE` and `tar -C DIR -czf image.tar.gz .`", name)
	case has(0, "\xfd7zXZ"):
		return false, failf("%q is compressed with xz; convert it with `xz -dc FILE | gzip > image.tar.gz`", name)
	case has(0, "\x7fELF"), has(0, "#!"):
		return false, nil
	case has(0, gzipMagic), has(0, zstdMagic), has(0, bzip2Magic), has(257, "ustar"):
		return true, nil
	}
	return false, failf("%q is not a Linux program, a script that starts with #! or a tar image; unpack it and store the folder", name)
}

// decompress undoes whichever compression the stream has.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 1<<16)
	start, _ := buffered.Peek(len(zstdMagic))
	switch {
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		return gzip.NewReader(buffered)
	case bytes.HasPrefix(start, []byte(bzip2Magic)):
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	case bytes.HasPrefix(start, []byte(zstdMagic)):
		decoder, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// unpackImage unpacks below folder, and returns the root file system and the
// environment that the image asks for.
func unpackImage(ctx context.Context, file, folder string) (root string, env []string, err error) {
	defer func() {
		if ctx.Err() != nil {
			err = ctx.Err()
		} else if err != nil && !isLocalFault(err) {
			err = failf("cannot unpack the image %q: %v", filepath.Base(file), err)
		}
	}()
	u := &unpacker{bytesLeft: maxImageBytes, entriesLeft: maxImageEntries}
	outer := filepath.Join(folder, "outer")
	if err := u.unpack(ctx, os.DirFS(filepath.Dir(file)), filepath.Base(file), outer); err != nil {
		return "", nil, err
	}
	contents, err := os.OpenRoot(outer)
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = contents.Close() }()
	m, err := readManifest(contents.FS())
	if err != nil {
		return "", nil, err
	}
	if m.Config == "" {
		return withoutWrapper(outer), nil, nil
	}
	var settings struct {
		Config struct{ Env []string } `json:"config"`
	}
	if err := readJSON(contents.FS(), m.Config, &settings); err != nil {
		return "", nil, err
	}
	root = filepath.Join(folder, "layers")
	u.isLayer = true
	for _, layer := range m.Layers {
		if err := u.unpack(ctx, contents.FS(), path.Clean(layer), root); err != nil {
			return "", nil, err
		}
	}
	return root, settings.Config.Env, os.MkdirAll(root, 0o755)
}

// withoutWrapper steps into the one folder that `tar -cf image.tar rootfs` makes.
func withoutWrapper(root string) string {
	children, _ := os.ReadDir(root)
	if len(children) == 1 && children[0].IsDir() && children[0].Name() != "usr" {
		if inner := filepath.Join(root, children[0].Name()); exists(inner+"/bin") || exists(inner+"/usr") {
			return inner
		}
	}
	return root
}

// manifest names an image's files, as `docker save` does.
type manifest struct {
	Config string
	Layers []string
}

// readManifest returns an empty manifest for a plain root file system.
func readManifest(contents fs.FS) (manifest, error) {
	var images []manifest
	if readJSON(contents, "manifest.json", &images) == nil && len(images) > 0 && images[0].Config != "" {
		if len(images) > 1 {
			return manifest{}, fmt.Errorf("it holds %d images; save just one", len(images))
		}
		return images[0], nil
	}
	if _, err := fs.Stat(contents, "oci-layout"); err != nil {
		return manifest{}, nil
	}
	return readOCI(contents)
}

type descriptor struct {
	Digest   string `json:"digest"`
	Platform struct {
		Architecture string `json:"architecture"`
	} `json:"platform"`
}

func (d descriptor) file() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

// readOCI follows the indexes down to the image for this processor.
func readOCI(contents fs.FS) (manifest, error) {
	const maxIndexes = 4
	name := "index.json"
	for range maxIndexes {
		var node struct {
			Manifests []descriptor `json:"manifests"`
			Config    descriptor   `json:"config"`
			Layers    []descriptor `json:"layers"`
		}
		if err := readJSON(contents, name, &node); err != nil {
			return manifest{}, err
		}
		if node.Config.Digest != "" {
			m := manifest{Config: node.Config.file()}
			for _, layer := range node.Layers {
				m.Layers = append(m.Layers, layer.file())
			}
			return m, nil
		}
		for _, d := range node.Manifests {
			if d.Platform.Architecture == "" || d.Platform.Architecture == runtime.GOARCH {
				name = d.file()
				break
			}
		}
	}
	return manifest{}, errors.New("it holds no image for " + runtime.GOARCH)
}

func readJSON(contents fs.FS, name string, value any) error {
	file, err := contents.Open(path.Clean(name))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := json.UnmarshalRead(io.LimitReader(file, maxManifest), value); err != nil {
		return fmt.Errorf("read %q: %w", name, err)
	}
	return nil
}
