package client

import (
	"context"
	"io"
	"time"
)

// ExportOptions adjust ExportSums and ExportBag.
type ExportOptions struct {
	// At, if set, asks for what was live at that time.
	At time.Time
	// Progress and OnRebuild are as in DownloadOptions. Only a bag has use for them.
	Progress  ProgressFunc
	OnRebuild func(Forecast)
}

// SumsReport counts the files that ExportSums listed, and the links, which have no checksum.
type SumsReport struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	Links int64 `json:"links"`
}

// ExportSums writes what sha256sum would print for the files at path, one line with each
// call of Write. The names are those that Download gives. It reads only the catalog.
func ExportSums(ctx context.Context, svc Service, path Path, out io.Writer, opts ExportOptions) (report SumsReport, err error) {
	req := ListRequest{Path: path, Recursive: true, At: opts.At}
	for {
		page, err := svc.List(ctx, req)
		if err != nil {
			return report, err
		}
		for _, f := range page.Files {
			switch f.Kind {
			case KindLink:
				report.Links++
			case KindFile:
				if _, err := io.WriteString(out, sumLine(f.SHA256, exportedName(f.Path, path))); err != nil {
					return report, err
				}
				report.Files, report.Bytes = report.Files+1, report.Bytes+f.Size
			}
		}
		if req.Cursor = page.Next; page.Next == "" {
			return report, nil
		}
	}
}

func exportedName(file, root Path) Path {
	if rel, _ := file.Below(root); rel != "" {
		return rel
	}
	return Path(file.Base())
}
