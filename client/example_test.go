//go:build linux && cgo

package client_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gems-archive/gems/client"
)

// Put a folder, with metadata. Upload returns once every copy is durable.
func ExampleUpload() {
	ctx := context.Background()
	svc, folder, stop := startArchive() // in your program: client.Dial(ctx, "/var/lib/gems/gemsd.sock")
	defer stop()
	check(os.WriteFile(filepath.Join(folder, "energy.csv"), []byte("step,energy\n1,-3.5\n"), 0o644))

	meta, err := client.ParseMeta([]string{"protein=1ubq", "temperature=300"})
	check(err)
	report, err := client.Upload(ctx, svc, folder, client.UploadOptions{PutOptions: client.PutOptions{Root: "raw/run42", Meta: meta}})
	check(err)
	fmt.Println(report.Files, "stored,", len(report.Failed), "failed,", report.DegradedFiles, "below their rule")
	// Output: 1 stored, 0 failed, 0 below their rule
}

// Get a file back, verified.
func ExampleDownload() {
	ctx := context.Background()
	svc, folder, stop := startArchive()
	defer stop()
	putSample(svc, "raw/run42/notes.txt", "temperature=300")

	copied := filepath.Join(folder, "notes.txt")
	report, err := client.Download(ctx, svc, "raw/run42/notes.txt", copied, client.DownloadOptions{})
	check(err)
	text, err := os.ReadFile(copied)
	check(err)
	fmt.Printf("%d file, %d failed: %s\n", report.Files, len(report.Failed), text)
	// Output: 1 file, 0 failed: measured at temperature=300
}

// Find files by their metadata, a page at a time.
func ExampleRemote_Match() {
	ctx := context.Background()
	svc, _, stop := startArchive()
	defer stop()
	putSample(svc, "raw/cold.txt", "temperature=280")
	putSample(svc, "raw/warm.txt", "temperature=310")

	for req := (client.MatchRequest{Expr: "temperature >= 300"}); ; {
		page, err := svc.Match(ctx, req)
		check(err)
		for _, file := range page.Files {
			fmt.Println(file.Path, file.State)
		}
		if req.Cursor = page.Next; req.Cursor == "" {
			break
		}
	}
	// Output: raw/warm.txt healthy
}

// Publish records. They are synced once Close has returned.
func ExamplePublisher() {
	ctx := context.Background()
	svc, _, stop := startArchive()
	defer stop()

	p, err := client.NewPublisher(ctx, svc, client.PublishRequest{Name: "raw/probe", Format: client.FormatJSON}, client.PublisherOptions{})
	check(err)
	for _, kelvin := range []float64{299.5, 300.25, 301} {
		check(p.Send(ctx, client.Record{Data: fmt.Appendf(nil, `{"T":%g}`, kelvin)}))
	}
	check(p.Close(ctx))
	fmt.Println("the stream has", p.Acknowledged().End, "records")
	// Output: the stream has 3 records
}

// A named publisher with checkpoints goes on where its last run stopped, however that ended.
func ExamplePublisher_SendAt() {
	ctx := context.Background()
	svc, _, stop := startArchive()
	defer stop()

	for _, days := range [][]string{{"01-04", "01-05"}, {"01-04", "01-05", "01-06"}} {
		p, err := client.NewPublisher(ctx, svc, client.PublishRequest{Name: "raw/daily", Publisher: "importer"}, client.PublisherOptions{})
		check(err)
		for _, day := range days {
			if day > p.Resumed().Checkpoint {
				check(p.SendAt(ctx, day, client.Record{Data: []byte("rainfall on " + day)}))
			}
		}
		check(p.Close(ctx))
		fmt.Printf("went on after %q, and the stream has %d\n", p.Resumed().Checkpoint, p.Acknowledged().End)
	}
	// Output:
	// went on after "", and the stream has 2
	// went on after "01-05", and the stream has 3
}

// Subscribe to some of a stream. Without NoFollow, it waits for more until ctx ends.
func ExampleFollow() {
	ctx := context.Background()
	svc, _, stop := startArchive()
	defer stop()
	publishSample(svc, "raw/probe", `{"T":299.5}`, `{"T":300.25}`, `{"T":301}`)

	req := client.SubscribeRequest{
		Name: "raw/probe", From: client.Start{Kind: client.FromStart}, NoFollow: true,
		View: client.View{Where: "T > 300"},
	}
	check(client.Follow(ctx, svc, req, client.FollowOptions{}, func(d client.StreamDelivery) error {
		for record := range d.Batch.Records() {
			fmt.Println(record.Position, string(record.Data))
		}
		return nil
	}))
	// Output:
	// 1 {"T":300.25}
	// 2 {"T":301}
}
