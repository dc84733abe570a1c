package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config/atomicfile"
	"github.com/gems-archive/gems/internal/kafka"
	"github.com/gems-archive/gems/internal/present"
)

// maxRecordName leaves room in a file's name for the position and a temporary suffix.
const maxRecordName = 150

// recordOutput is where a subscriber's records go.
type recordOutput struct {
	*app
	annotate bool
	folder   string
	// topic, if set, takes the records instead, and unsent are those that wait for it.
	topic  *kafka.Producer
	unsent []client.Record

	svc client.Service
	// file is stdout, unless a test stands in for it.
	file     *os.File
	terminal bool
	list     jsonList
	// mode is that of new files.
	mode fs.FileMode
}

func (o *recordOutput) open(svc client.Service) {
	mask := unix.Umask(0o077)
	unix.Umask(mask)
	o.svc, o.list, o.mode = svc, jsonList{p: o.out}, fs.FileMode(0o666&^mask)
	if o.file, _ = o.out.to.(*os.File); o.file != nil {
		o.terminal = term.IsTerminal(int(o.file.Fd()))
	}
}

// flush notices while idle that the reader of a pipe has gone, which no write would show.
func (o *recordOutput) flush(ctx context.Context, idle bool) error {
	if o.topic != nil {
		return o.forward(ctx)
	}
	if idle && o.file != nil {
		state := []unix.PollFd{{Fd: int32(o.file.Fd())}}
		if _, err := unix.Poll(state, 0); err == nil && state[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			return syscall.EPIPE
		}
	}
	return o.out.flush()
}

func (o *recordOutput) close(succeeded bool) {
	if o.json && (succeeded || o.list.begun) {
		o.answered = true
		o.list.end()
	}
	if err := o.out.flush(); errors.Is(err, syscall.EPIPE) {
		*o.out = *newPrinter(io.Discard)
	}
}

func (o *recordOutput) write(ctx context.Context, format client.StreamFormat, r *client.Record) (err error) {
	var saved string
	if o.folder != "" {
		if saved, err = o.save(ctx, r); err != nil {
			return fmt.Errorf("write record %d: %w", r.Position, err)
		}
	}
	switch {
	case o.topic != nil:
		o.queue(format, *r)
	case o.json || o.annotate:
		o.writeAnnotated(present.Annotate(format, r, saved))
	case saved != "":
		o.out.line("%s", saved)
	case o.terminal:
		o.display(format, r)
	default:
		return o.writeRaw(ctx, format, r)
	}
	return nil
}

func (o *recordOutput) writeAnnotated(a present.Record) {
	switch {
	case o.json:
		o.list.add(a)
	case o.terminal:
		line, _ := json.Marshal(a, compactJSON) // every part has been checked
		o.out.line("%s", line)
	default:
		o.out.encode(a, compactJSON)
		o.out.blank()
	}
}

// marked is a line that says so if it was reduced.
func marked(format client.StreamFormat, r *client.Record) []byte {
	if !r.Reduced {
		return r.Data
	}
	if format != client.FormatJSON {
		return append([]byte("[reduced] "), r.Data...)
	}
	members := bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(r.Data), []byte("{")))
	if bytes.HasPrefix(members, []byte("}")) {
		return []byte(`{"_reduced":true}`)
	}
	return append([]byte(`{"_reduced":true,`), members...)
}

// display keeps a record from steering the terminal.
func (o *recordOutput) display(format client.StreamFormat, r *client.Record) {
	if format == client.FormatBytes || r.Unloaded() {
		bytes := int64(len(r.Data))
		if r.File != nil {
			bytes = r.File.Size
		}
		o.out.line("%s: %s, not shown on a terminal; use --out FOLDER or a pipe", recordFileName(r), size(bytes))
		return
	}
	columns := strings.Split(strings.TrimSuffix(string(marked(format, r)), "\r"), "\t")
	for i, column := range columns {
		columns[i] = plain(column)
	}
	o.out.raw(strings.Join(columns, "\t") + "\n")
}

// writeRaw leaves the printer's errors for flush.
func (o *recordOutput) writeRaw(ctx context.Context, format client.StreamFormat, r *client.Record) error {
	switch {
	case r.Unloaded():
		if err := o.relay(ctx, r); err != nil {
			return fmt.Errorf("fetch record %d: %w", r.Position, err)
		}
	case format != client.FormatBytes:
		_, _ = o.out.w.Write(marked(format, r))
	default:
		if r.Reduced {
			o.warn("record %d is reduced", r.Position)
		}
		_, _ = o.out.w.Write(r.Data)
	}
	if format != client.FormatBytes {
		_ = o.out.w.WriteByte('\n')
	}
	return nil
}

// relay prints a large record by way of a temporary file, so that only checked bytes are printed.
func (o *recordOutput) relay(ctx context.Context, r *client.Record) error {
	scratch, err := os.MkdirTemp("", "gems-record-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	dest := filepath.Join(scratch, "record")
	if err := o.download(ctx, *r.File, dest); err != nil {
		return err
	}
	file, err := os.Open(dest)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.Copy(o.out.w, file)
	return err
}

func (o *recordOutput) download(ctx context.Context, file client.RecordFile, dest string) error {
	page, err := o.svc.List(ctx, client.ListRequest{Path: file.Path, Limit: 1})
	if err != nil {
		return err
	}
	if len(page.Files) != 1 || page.Files[0].Path != file.Path || page.Files[0].SHA256 != file.SHA256 {
		return fmt.Errorf("%s has been replaced since it was published; see `gemsctl ls --versions`", name(file.Path))
	}
	report, err := client.Download(ctx, o.svc, file.Path, dest, client.DownloadOptions{})
	if failed := append(report.Failed, report.Lost...); err == nil && len(failed) > 0 {
		return fmt.Errorf("%s: %s", name(failed[0].Path), failed[0].Reason)
	}
	return err
}

// save returns once the file is durable. One that is there already must hold the same.
func (o *recordOutput) save(ctx context.Context, r *client.Record) (string, error) {
	dest := filepath.Join(o.folder, recordFileName(r))
	if err := os.MkdirAll(o.folder, 0o777); err != nil {
		return "", err
	}
	if r.Unloaded() {
		return dest, o.download(ctx, *r.File, dest)
	}
	there, err := os.ReadFile(dest)
	if errors.Is(err, fs.ErrNotExist) {
		err = atomicfile.Replace(dest, r.Data, o.mode)
	} else if err == nil && !bytes.Equal(there, r.Data) {
		err = fmt.Errorf("%s holds something else; move it away, or choose another folder", name(dest))
	}
	return dest, err
}

// recordFileName sorts by position, and keeps of a publisher's name only what is safe in any folder and shell.
func recordFileName(r *client.Record) string {
	file := fmt.Sprintf("%012d", r.Position)
	if r.Reduced {
		file += ".reduced"
	}
	if r.Name == "" {
		return file
	}
	base := strings.Map(func(c rune) rune {
		if unicode.In(c, unicode.L, unicode.M, unicode.N) || strings.ContainsRune("._+-", c) {
			return c
		}
		return '_'
	}, path.Base(r.Name))
	return file + "-" + strings.ToValidUTF8(base[max(len(base)-maxRecordName, 0):], "")
}
