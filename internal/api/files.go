package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/gems-archive/gems/client"
)

// filesPrefix is followed by a path in the archive.
const filesPrefix = jsonPrefix + "files/"

// routeFiles serves Put and Fetch, one file at a time, to any HTTP client.
func (s *server) routeFiles(svc client.Service) {
	s.handlePlain("PUT "+filesPrefix+"{path...}", func(x *exchange) error { return upload(x, svc) })
	s.handlePlain("GET "+filesPrefix+"{path...}", func(x *exchange) error { return download(x, svc) })
}

// uploaded is a request's body, and what its options say about it.
type uploaded struct {
	client.OneFile
	opts client.PutOptions
}

var uploadOptions = []option[uploaded]{
	{"replace", "Keep other content at the path as a version.", object{"type": "boolean"}, func(f *uploaded, values []string) (err error) {
		f.opts.Replace, err = strconv.ParseBool(cmp.Or(values[0], "true"))
		return err
	}},
	{"first_copy", "Write one copy, and queue the rest.", object{"type": "boolean"}, func(f *uploaded, values []string) (err error) {
		f.opts.FirstCopy, err = strconv.ParseBool(cmp.Or(values[0], "true"))
		return err
	}},
	{"meta", "KEY=VALUE.", object{"type": "array", "items": object{"type": "string"}}, func(f *uploaded, values []string) (err error) {
		f.opts.Meta, err = client.ParseMeta(values)
		return err
	}},
	{"mtime", "When the file was modified. The default is now.", object{"type": "string", "format": "date-time"}, func(f *uploaded, values []string) error {
		return f.Info.MTime.UnmarshalText([]byte(values[0]))
	}},
	{"sha256", "Store the file only if it has this hash.", object{"type": "string"}, func(f *uploaded, values []string) error {
		if err := f.Trailer.Reread.UnmarshalText([]byte(values[0])); err != nil || f.Trailer.Reread.IsZero() {
			return errors.New("write it as 64 hex digits")
		}
		return nil
	}},
}

// nobody owns an uploaded file, so that a get by root does not make it root's.
const nobody = 65534

// uploadReasons rewords what a put says, for someone with no gemsctl.
var uploadReasons = map[string]string{
	client.ChangedWhileRead: "its checksum differs from the sha256 that was given; check the file and the hash, and send it again",
	client.OtherContent:     "the archive has other content at this path; add ?replace to store it as a new version",
}

func upload(x *exchange, svc client.Service) error {
	path := client.Path(x.request.PathValue("path"))
	if err := path.Validate(); err != nil {
		return err
	}
	if x.request.ContentLength < 0 {
		return errNoLength
	} else if x.request.ContentLength > client.MaxFileSize {
		return client.Errorf(client.CodeUsage, "the file is larger than the limit of 8 TiB; split it")
	}
	f := &uploaded{OneFile: client.OneFile{Reader: x}, opts: client.PutOptions{Root: path}}
	f.Info = client.FileInfo{Path: path, Kind: client.KindFile, Size: x.request.ContentLength, Mode: 0o644, UID: nobody, GID: nobody, MTime: time.Now()}
	if err := readOptions(x, uploadOptions, f); err != nil {
		return err
	}
	reply, err := putUnlessRefused(x.ctx, svc, f)
	if err != nil {
		return err
	}
	for i, failed := range reply.Failed {
		reply.Failed[i].Reason = cmp.Or(uploadReasons[failed.Reason], failed.Reason)
	}
	if len(reply.Failed) > 0 || reply.Stopped != "" {
		return x.reply(http.StatusConflict, reply)
	}
	return x.reply(http.StatusOK, reply)
}

// putUnlessRefused spares the stores a body that is known beforehand to be refused.
func putUnlessRefused(ctx context.Context, svc client.Service, f *uploaded) (client.PutReply, error) {
	offer := client.OfferRequest{PutOptions: f.opts, Purpose: client.ToPreview, Files: []client.FileInfo{f.Info}}
	offer.Checksum = true
	// If the preview fails, so does the put, which says why in its own terms.
	preview, _ := svc.Offer(ctx, offer)
	for _, verdict := range preview.Verdicts {
		if verdict.Action == client.Refused {
			return client.PutReply{Failed: []client.FileError{{Path: f.Info.Path, Reason: verdict.Reason}}}, nil
		}
	}
	return svc.Put(ctx, f.opts, f, client.NoProgress)
}
