package main

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

func TestFlagsBecomeRequests(t *testing.T) {
	for line, want := range map[string]struct {
		need    access
		request any
	}{
		"ls -r /a//b/":                   {reading, client.ListRequest{Path: "a/b", Recursive: true}},
		"ls --trash":                     {reading, client.ListRequest{Trash: true}},
		"ls --at 2d":                     {reading, client.ListRequest{At: testNow.Add(-48 * time.Hour)}},
		"where a":                        {reading, client.WhereRequest{Path: "a"}},
		"problems --all":                 {reading, client.ProblemsRequest{All: true}},
		"problems --explain":             {reading, client.ProblemsRequest{Explain: true}},
		"problems retry":                 {reading, client.SteerRequest{Action: client.RetryRepairs}},
		"problems boost /a/":             {reading, client.SteerRequest{Action: client.BoostRepairs, Path: "a"}},
		"repair pause":                   {reading, client.SteerRequest{Action: client.PauseRepairs}},
		"repair resume":                  {reading, client.SteerRequest{Action: client.ResumeRepairs}},
		"risk --without a":               {reading, client.RiskRequest{Without: "a"}},
		"notify --test":                  {reading, nil},
		"df a":                           {reading, client.UsageRequest{Path: "a"}},
		"log a --limit 5":                {reading, client.LogRequest{Path: "a", Limit: 5}},
		"status":                         {reading, nil},
		"init":                           {creating, nil},
		"recover":                        {creating, nil},
		"takeover":                       {writing, nil},
		"audit --verify --store a":       {writing, client.AuditRequest{Verify: true, Store: "a"}},
		"repair --now --limit 2KiB":      {writing, client.RepairRequest{Now: true, Limit: 2048}},
		"rm -r --dry-run a":              {writing, client.RemoveRequest{Path: "a", Recursive: true, DryRun: true}},
		"undelete a":                     {writing, client.UndeleteRequest{Path: "a"}},
		"mv a b --dry-run":               {writing, client.MoveRequest{From: "a", To: "b", DryRun: true}},
		"gc --yes --dry-run":             {writing, client.GCRequest{Yes: true, DryRun: true}},
		"rebalance --dry-run":            {writing, client.RebalanceRequest{DryRun: true}},
		"store drain a --dry-run":        {writing, client.DrainRequest{Name: "a", DryRun: true}},
		"store init a":                   {writing, client.StoreRequest{Action: client.AdoptStore, Name: "a"}},
		"store resume a":                 {writing, client.StoreRequest{Action: client.ResumeStore, Name: "a"}},
		"store pause a --until 1h":       {writing, client.StoreRequest{Action: client.PauseStore, Name: "a", Until: testNow.Add(time.Hour)}},
		"store forget a --yes --dry-run": {writing, client.StoreRequest{Action: client.ForgetStore, Name: "a", Yes: true, DryRun: true}},
	} {
		t.Run(line, func(t *testing.T) {
			h := newHarness(t)
			h.run(strings.Fields(line)...).want(exitOK)
			if !reflect.DeepEqual(h.service.requests, []any{want.request}) || h.opened[0] != want.need || h.service.caller != userName() {
				t.Errorf("got %+v with access %v from %s, want %+v", h.service.requests, h.opened, h.service.caller, want)
			}
			decode[any](h.run(strings.Fields(line + " --json")...).want(exitOK))
		})
	}
}

func TestBadUsageExits2BeforeOpeningTheArchive(t *testing.T) {
	for line, cause := range map[string]string{
		"stauts":                           "did you mean status",
		"help nothing":                     "unknown command",
		"store":                            "init, drain, pause, resume, forget",
		"store empty a":                    "unknown command",
		"repair paus":                      "did you mean pause",
		"problems boost":                   "boost PATH",
		"risk --without=":                  "store or a site",
		"notify":                           "notify --test",
		"status --fast":                    "unknown flag",
		"status now":                       "got 1 argument",
		"put a":                            "put SRC PATH",
		"put a ../b":                       `".."`,
		"put a b --copies 0":               "1 or more",
		"put a b --min-age 10":             "--min-age",
		"repair --limit 0":                 "--limit",
		"ls --trash --versions":            "trash",
		"get a b --at 01/02/2027":          "day first or month first",
		"store pause a --until 2026-01-01": "has passed",
		"status --config /no/such.yaml":    "no configuration file",
	} {
		t.Run(line, func(t *testing.T) {
			h := newHarness(t)
			if r := h.run(strings.Fields(line)...).want(exitUsage, cause); r.stdout != "" {
				t.Errorf("stdout has %q", r.stdout)
			}
			r := h.run(strings.Fields(line + " --json")...).want(exitUsage)
			if doc := decode[errorDocument](r); doc.Code != client.CodeUsage || !strings.Contains(r.stderr, doc.Error) || len(h.opened) > 0 {
				t.Errorf("got %+v, stderr %q, opened %v", doc, r.stderr, h.opened)
			}
		})
	}
}

func TestExitCodesFollowReports(t *testing.T) {
	degraded := client.Health{Files: 9, DegradedFiles: 2}
	lost := client.Health{Files: 9, DegradedFiles: 2, UnavailableFiles: 1}
	for _, c := range []struct {
		line   string
		reply  any
		code   int
		phrase string
	}{
		{"status", client.Status{Health: client.Health{Files: 9}, Stores: []client.StoreStatus{{State: client.StoreUnreachable}}}, exitOK, "Your data is safe"},
		{"status", client.Status{Health: degraded}, exitDegraded, "AT RISK"},
		{"status", client.Status{Health: lost}, exitUnavailable, "NOT SAFE"},
		{"audit", client.AuditReport{Health: degraded}, exitDegraded, "gemsctl repair"},
		{"repair", client.RepairReport{Health: lost, Remaining: []client.Problem{{Reason: "a is away"}}}, exitUnavailable, "a is away"},
		{"recover", client.RecoverReport{Health: lost, Lost: []client.Path{"raw/x"}}, exitUnavailable, "raw/x"},
		{"init", client.InitReport{Stores: []client.StoreInit{{Name: "a", Error: "denied"}}}, exitFailed, "a: denied"},
		{"undelete a", client.ChangeReport{Failed: []client.FileError{{Path: "a", Reason: "taken"}}}, exitFailed, "a: taken"},
		{"store drain a", client.DrainReport{Drained: true}, exitOK, "can be unplugged"},
		{"store drain a", client.DrainReport{Blockers: []string{"no room"}}, exitFailed, "no room"},
		{"gc", client.GCReport{Capped: "too much"}, exitFailed, "--yes"},
		{"gc --dry-run", client.GCReport{Capped: "too much"}, exitOK, "--yes"},
		{"ls a", client.Errorf(client.CodeNotFound, "nothing at a"), exitFailed, "nothing at a"},
		{"audit --store z", client.Errorf(client.CodeUsage, "no store z"), exitUsage, "no store z"},
	} {
		t.Run(c.line, func(t *testing.T) {
			h := newHarness(t, c.reply, c.reply)
			h.run(strings.Fields(c.line)...).want(c.code, c.phrase)
			decode[map[string]any](h.run(strings.Fields(c.line + " --json")...).want(c.code))
		})
	}
}

func TestExitCodesOfTransfers(t *testing.T) {
	one := []client.FileError{{Path: "a"}}
	for what, c := range map[string]struct {
		got  outcome
		want int
	}{
		"put, grew":            {putOutcome(client.UploadReport{Grew: one}, false), exitOK},
		"put, degraded":        {putOutcome(client.UploadReport{DegradedFiles: 1}, false), exitDegraded},
		"put, first copy":      {putOutcome(client.UploadReport{DegradedFiles: 1}, true), exitOK},
		"put, failed":          {putOutcome(client.UploadReport{DegradedFiles: 1, Failed: one}, false), exitFailed},
		"put, stopped":         {putOutcome(client.UploadReport{Stopped: "full"}, true), exitFailed},
		"get, lost":            {getOutcome(client.DownloadReport{Lost: one}), exitUnavailable},
		"get, lost and failed": {getOutcome(client.DownloadReport{Lost: one, Failed: one}), exitFailed},
		"check, safe":          {checkOutcome(client.CheckReport{Safe: true}), exitOK},
		"check, no reason":     {checkOutcome(client.CheckReport{}), exitFailed},
		"check, below rule":    {checkOutcome(client.CheckReport{BelowRule: one}), exitDegraded},
		"check, unavailable":   {checkOutcome(client.CheckReport{BelowRule: one, Unavailable: one}), exitUnavailable},
		"check, not archived":  {checkOutcome(client.CheckReport{NotArchived: one, Unavailable: one}), exitFailed},
	} {
		if code := c.got.exitCode(); code != c.want {
			t.Errorf("%s: exit %d, want %d", what, code, c.want)
		}
	}
}

func TestPutDryRunThatDoesNotFit(t *testing.T) {
	h := newHarness(t, client.OfferReply{Verdicts: []client.Verdict{{Action: client.Send}}},
		client.FitReport{Reasons: []string{"b is full"}})
	h.run("put", h.configFile, "x", "--dry-run").want(exitFailed, "does not fit", "b is full")
	if h.opened[0] != reading {
		t.Error("a dry run took the lock")
	}
}

func TestGCAsksOnATerminal(t *testing.T) {
	capped := client.GCReport{FreedBytes: 5, Capped: "too much", Plan: []string{"trim 9 copies on a"}}
	h := newHarness(t, capped, client.GCReport{FreedBytes: 7})
	h.typed = "y\n"
	r := h.run("gc", "--json").want(exitOK, "trim 9 copies on a")
	if report := decode[client.GCReport](r); report.FreedBytes != 12 || h.service.requests[1] != (client.GCRequest{Yes: true}) {
		t.Errorf("got %+v after %+v", report, h.service.requests)
	}

	h = newHarness(t, capped)
	h.typed = "\n"
	if h.run("gc").want(exitFailed); len(h.service.requests) != 1 {
		t.Errorf("no answer led to %+v", h.service.requests)
	}
}

func TestListingSpansPages(t *testing.T) {
	page := func(path client.Path, next string) client.ListPage {
		return client.ListPage{Files: []client.File{{FileInfo: client.FileInfo{Path: path}}}, Next: next}
	}
	h := newHarness(t, page("a", "after a"), page("caf\xe9", ""))
	files := decode[[]client.File](h.run("ls", "--json").want(exitOK))
	if len(files) != 2 || files[1].Path != "caf\xe9" || h.service.requests[1] != (client.ListRequest{Cursor: "after a"}) {
		t.Errorf("got %+v after %+v", files, h.service.requests)
	}

	for _, command := range []string{"ls", "problems", "log"} {
		if r := h.run(command, "--json"); r.stdout != "[]\n" {
			t.Errorf("an empty %s is %q", command, r.stdout)
		}
	}

	h = newHarness(t, page("a", "after a"), errors.New("gemsd went away"))
	if rows := decode[[]map[string]any](h.run("ls", "--json").want(exitFailed)); rows[len(rows)-1]["error"] != "gemsd went away" {
		t.Errorf("a broken listing is %v", rows)
	}
}

func TestOthersTextStaysText(t *testing.T) {
	const odd = "a\x1b[2J\r\xff\u202eb"
	for line, reply := range map[string]any{
		"ls":       client.ListPage{Files: []client.File{{FileInfo: client.FileInfo{Path: odd, Kind: client.KindLink, Target: odd}}}},
		"status":   client.Status{Stores: []client.StoreStatus{{Name: odd, Reason: odd}}, Notes: []string{odd}},
		"problems": []client.Problem{{Reason: odd, Paths: []client.Path{odd}, History: []client.Attempt{{Error: odd}}}},
		"log":      []client.Event{{Actor: odd, Path: odd}},
		"rm a":     client.ChangeReport{Failed: []client.FileError{{Path: odd, Reason: odd}}},
		"df":       errors.New(odd),
	} {
		h := newHarness(t, reply, reply)
		r := h.run(strings.Fields(line)...)
		if all := r.stdout + r.stderr; !isPlain(strings.ReplaceAll(all, "\n", "")) || !strings.Contains(all, `a\x1b[2J\r\xff\u202eb`) {
			t.Errorf("%s printed %q", line, all)
		}
		decode[any](h.run(strings.Fields(line + " --json")...).want(r.code))
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	h := newHarness(t)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		words := strings.Fields(cmd.CommandPath())[1:]
		h.run(append([]string{"help"}, words...)...).want(exitOK, "Examples:\n  "+cmd.CommandPath())
		decode[map[string]string](h.run(append(words, "--help", "--json")...).want(exitOK, "Examples:"))
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(new(app).rootCommand())
	if len(h.opened) > 0 {
		t.Error("help opened the archive")
	}
}

func TestServiceInstall(t *testing.T) {
	h := newHarness(t)
	binary, err := os.Executable()
	succeed(t, err)
	root := t.TempDir()
	args := []string{"service", "install", "--root", root, "--binary", binary}
	units := func() []string {
		found, err := filepath.Glob(filepath.Join(root, "etc/systemd/system/*.service"))
		succeed(t, err)
		return found
	}
	if h.run(append(args, "--dry-run")...).want(exitOK, "[Service]"); len(units()) != 0 {
		t.Error("a dry run wrote the unit")
	}
	if h.run(args...).want(exitOK, "systemctl"); len(units()) != 1 || len(h.opened) > 0 {
		t.Errorf("wrote %v, opened %v", units(), h.opened)
	}
}
