package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/present"
)

// archivePath is where the folder goes in the archive.
const archivePath client.Path = "demo"

// play is one run of the demo. Each step checks its own result and describes it.
type play struct {
	source  *source
	scratch *scratch
	archive client.Service
	report  Report
	flipped int64
}

type step struct {
	name string
	run  func(context.Context) (string, error)
}

func (p *play) steps() []step {
	return []step{
		{"init", p.init}, {"put", p.put}, {"destroy", p.destroy}, {"rot", p.rot}, {"audit", p.audit},
		{"repair", p.repair}, {"audit", p.auditAgain}, {"get", p.get}, {"compare", p.compare},
	}
}

func (p *play) init(ctx context.Context) (string, error) {
	report, err := p.archive.Init(ctx)
	if err != nil {
		return "", err
	}
	for _, s := range report.Stores {
		if s.Error != "" {
			return "", fmt.Errorf("%s: %s", s.Name, s.Error)
		}
	}
	return fmt.Sprintf("Made %s under %s.", present.Count(int64(len(report.Stores)), "scratch store"), p.scratch.dir), nil
}

func (p *play) put(ctx context.Context) (string, error) {
	report, err := client.Upload(ctx, p.archive, p.source.root, client.UploadOptions{
		PutOptions: client.PutOptions{Root: archivePath},
		// The scratch folder may itself lie inside the source.
		Exclude:  []string{gitFolder, filepath.Base(p.scratch.dir)},
		Progress: client.NoProgress,
	})
	switch {
	case err != nil:
		return "", err
	case report.Stopped != "":
		return "", fmt.Errorf("%s; set TMPDIR to a folder with room for four times the data", report.Stopped)
	case report.DegradedFiles > 0:
		return "", fmt.Errorf("too few copies of %s: %q", present.Count(report.DegradedFiles, "file"), report.Reasons)
	case report.MoreFailed > 0 || report.Bytes == 0:
		return "", fmt.Errorf("too little of %q can be read; name another folder", p.source.root)
	}
	p.report.Files, p.report.Bytes = report.Files, report.Bytes
	p.report.LeftOut = append(report.Failed, report.Grew...)
	return fmt.Sprintf("Stored %s (%s) from %s, writing %s in all.",
		present.Count(report.Files, "file"), present.Size(report.Bytes), p.source.root, present.Size(report.WrittenBytes)), nil
}

func (p *play) destroy(ctx context.Context) (string, error) {
	blobs, err := p.scratch.blobs(destroyedStore)
	if err != nil {
		return "", err
	}
	p.report.DestroyedCopies = int64(len(blobs))
	disk := p.scratch.path(destroyedStore)
	if err := errors.Join(os.RemoveAll(disk), os.Mkdir(disk, 0o700)); err != nil {
		return "", err
	}
	_, err = p.archive.ChangeStore(ctx, client.StoreRequest{Action: client.AdoptStore, Name: destroyedStore})
	return fmt.Sprintf("Wiped %s and its %s, and adopted a blank disk in its place.", destroyedStore, present.Count(p.report.DestroyedCopies, "blob")), err
}

func (p *play) rot(context.Context) (string, error) {
	blobs, err := p.scratch.blobs(rottenStore)
	if err != nil {
		return "", err
	}
	for _, path := range blobs[:min(len(blobs), maxFlips)] {
		if err := flipBit(path); err != nil {
			return "", err
		}
		p.flipped++
	}
	return fmt.Sprintf("Flipped a bit in %s on %s, leaving sizes and times as they were.", present.Count(p.flipped, "blob"), rottenStore), nil
}

func (p *play) verify(ctx context.Context) (client.AuditReport, error) {
	return p.archive.Audit(ctx, client.AuditRequest{Verify: true}, client.NoProgress)
}

func (p *play) audit(ctx context.Context) (string, error) {
	report, err := p.verify(ctx)
	switch {
	case err != nil:
		return "", err
	case report.Corrupt != p.flipped:
		return "", fmt.Errorf("it found %s, not %d", present.Count(report.Corrupt, "corrupt copy"), p.flipped)
	case report.DegradedFiles == 0:
		return "", errors.New("it saw no file below its rule, though a store was wiped")
	}
	p.report.Corrupt = report.Corrupt
	return fmt.Sprintf("Reread %s and found %s; %s below the rule, %s unreadable.", present.Size(report.VerifiedBytes),
		present.Count(report.Corrupt, "corrupt copy"), present.Count(report.DegradedFiles, "file"), humanize.Comma(report.UnavailableFiles)), nil
}

func (p *play) repair(ctx context.Context) (string, error) {
	report, err := p.archive.Repair(ctx, client.RepairRequest{Now: true}, client.NoProgress)
	if err != nil {
		return "", err
	}
	if left := report.DegradedFiles + report.UnavailableFiles; left > 0 {
		why := ""
		for _, problem := range report.Remaining {
			why += "; " + problem.Reason
		}
		return "", fmt.Errorf("it left %s below the rule%s", present.Count(left, "file"), why)
	}
	p.report.CopiedBytes = report.CopiedBytes
	return fmt.Sprintf("Copied %s from the good copies that were left.", present.Size(report.CopiedBytes)), nil
}

func (p *play) auditAgain(ctx context.Context) (string, error) {
	report, err := p.verify(ctx)
	if err != nil {
		return "", err
	}
	if bad := report.Missing + report.Corrupt + report.Unreachable; bad+report.DegradedFiles+report.UnavailableFiles > 0 {
		return "", fmt.Errorf("after the repair it found %s, and %s below the rule",
			present.Count(bad, "bad copy"), present.Count(report.DegradedFiles+report.UnavailableFiles, "file"))
	}
	return fmt.Sprintf("Reread %s: every copy is good again.", present.Size(report.VerifiedBytes)), nil
}

func (p *play) get(ctx context.Context) (string, error) {
	report, err := client.Download(ctx, p.archive, archivePath, p.scratch.path(restoredFolder), client.DownloadOptions{Progress: client.NoProgress})
	if err != nil {
		return "", err
	}
	if absent := append(report.Lost, report.Failed...); len(absent) > 0 {
		return "", fmt.Errorf("%q did not come back: %s", absent[0].Path, absent[0].Reason)
	}
	if report.Files != p.report.Files {
		return "", fmt.Errorf("%s came back, not %d", present.Count(report.Files, "file"), p.report.Files)
	}
	return fmt.Sprintf("Restored %s (%s).", present.Count(report.Files, "file"), present.Size(report.Bytes)), nil
}

func (p *play) compare(ctx context.Context) (string, error) {
	skipped := map[client.Path]bool{}
	for _, f := range p.report.LeftOut {
		skipped[f.Path] = true
	}
	if err := p.source.compare(ctx, p.scratch.path(restoredFolder), skipped); err != nil {
		return "", err
	}
	p.report.Identical = true
	return "What came back is identical to the original, byte for byte.", nil
}
