//go:build linux && cgo

package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/rs/zerolog"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/api"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/stream"
	"github.com/gems-archive/gems/internal/stream/livelog"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// startArchive serves a new archive with two stores, as gemsd does, and dials it. folder is empty.
func startArchive() (svc *client.Remote, folder string, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	home, err := os.MkdirTemp("", "gems-example-")
	check(err)
	folder, file := filepath.Join(home, "files"), filepath.Join(home, "gems.yaml")
	settings := fmt.Appendf(nil, "state_dir: %q\nstores: [{name: a, url: %q}, {name: b, url: %q}]\n", home+"/state", home+"/a", home+"/b")
	check(errors.Join(os.Mkdir(folder, 0o750), os.WriteFile(file, settings, 0o600)))
	cfg, err := config.Load(file)
	check(err)

	quiet := zerolog.Nop()
	archive, err := engine.Open(ctx, cfg, engine.Options{Mode: engine.Create, Log: quiet})
	check(err)
	_, err = archive.Init(ctx)
	check(errors.Join(err, archive.Close()))
	archive, err = engine.Open(ctx, cfg, engine.Options{
		Mode: engine.Daemon, Log: quiet, NewLogs: func(settings config.Streams) stream.Logs { return livelog.New(settings, quiet) },
	})
	check(err)
	listener, err := api.Listen(cfg.Socket())
	check(err)
	var serving sync.WaitGroup
	serving.Go(func() { _ = api.Serve(ctx, listener, archive, quiet) })

	svc, err = client.Dial(ctx, cfg.Socket())
	check(err)
	return svc, folder, func() {
		cancel()
		serving.Wait()
		check(errors.Join(svc.Close(), archive.Close(), os.RemoveAll(home)))
	}
}

func putSample(svc client.Service, path client.Path, pair string) {
	file, err := os.CreateTemp("", "gems-example-")
	check(err)
	_, err = file.WriteString("measured at " + pair)
	check(errors.Join(err, file.Close()))
	meta, err := client.ParseMeta([]string{pair})
	check(err)
	_, err = client.Upload(context.Background(), svc, file.Name(), client.UploadOptions{PutOptions: client.PutOptions{Root: path, Meta: meta}})
	check(errors.Join(err, os.Remove(file.Name())))
}

func publishSample(svc client.Service, name client.Path, lines ...string) {
	ctx := context.Background()
	p, err := client.NewPublisher(ctx, svc, client.PublishRequest{Name: name}, client.PublisherOptions{})
	check(err)
	for _, line := range lines {
		check(p.Send(ctx, client.Record{Data: []byte(line)}))
	}
	check(p.Close(ctx))
}
