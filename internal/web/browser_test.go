package web_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/access"
	"github.com/gems-archive/gems/internal/engine"
	"github.com/gems-archive/gems/internal/tooltest"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page in this folder")

type tab struct {
	*lab
	ctx context.Context
}

func (l *lab) openBrowser() tab {
	program, err := exec.LookPath("chromium")
	if err != nil {
		tooltest.Lacking(l, "chromium is not on PATH; install it")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.IgnoreCertErrors,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(3*time.Minute))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	l.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	l.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil && strings.Contains(err.Error(), "sandbox") {
		l.Skip("this user cannot start Chromium's sandbox: ", err)
	} else {
		must(l, err)
	}
	ctx, cancel := context.WithTimeout(ctx, 8*time.Minute)
	l.Cleanup(cancel)
	return tab{l, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	must(b, chromedp.Do(b.ctx, steps...))
}

// until waits for a script to be true. It may fail meanwhile, as pages come and go.
func (b tab) until(script string) {
	b.Helper()
	b.eventually(script, func() (bool, string) {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState == "complete" && Boolean(`+script+`)`))
		if holds {
			return true, ""
		}
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`location.href + " " + document.body.innerText`))
		return false, fmt.Sprint(err, text)
	})
}

func (b tab) shows(text string) {
	b.Helper()
	b.until(fmt.Sprintf(`document.body.innerText.includes(%q)`, text))
}

func (b tab) run(script string) { b.Helper(); b.do(chromedp.Evaluate[chromedp.Void](script)) }

func (b tab) open(path string) { b.Helper(); b.do(chromedp.Navigate(b.url + path)) }

// tabTo presses the Tab key until an element has the focus.
func (b tab) tabTo(selector string) {
	b.Helper()
	for range 100 {
		there, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(`document.activeElement.matches(%q)`, selector)))
		if must(b, err); there {
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.Fatalf("the keyboard does not reach %s", selector)
}

func (b tab) enter(selector, text string) {
	b.Helper()
	b.tabTo(selector)
	b.do(chromedp.KeyEvent(text + kb.Enter))
}

// networked has links, streams and pipelines that a test on one host could not have.
type networked struct{ *engine.Engine }

func (networked) Links(context.Context) (client.LinkMap, error) {
	speed := func(mb float64) *client.Measure { return &client.Measure{Mean: mb * 1e6, Measured: time.Now()} }
	return client.LinkMap{
		Hosts: []client.LinkHost{
			{Name: "gemsd", Site: "lab", State: client.NodeUp, Disk: speed(900)}, {Name: "bench", Site: "lab", State: client.NodeUp},
			{Name: "rack1", Site: markup, State: client.NodeUp, Uplink: speed(120)}, {Name: "rented", Site: "cloud", State: client.NodeDown},
		},
		Links: []client.Link{
			{From: "gemsd", To: "bench", Speed: speed(940)}, {From: "bench", To: "gemsd", Speed: speed(900)}, {From: "gemsd", To: "rack1", Speed: speed(110)},
			{From: "rented", To: "rack1", Speed: speed(30), Egress: 0.09}, {From: "gemsd", To: "rented", Down: true},
		},
		Trunks: []client.Link{{From: "lab", To: markup, Speed: speed(110)}},
	}, nil
}

func (networked) Streams(context.Context, client.StreamsRequest) ([]client.Stream, error) {
	waiting := client.Unsealed{UnsealedRecords: 812, UnsealedSince: time.Now()}
	return []client.Stream{
		{Name: "live/detector", Format: client.FormatJSON, Records: 1204551, Bytes: 3e8, Last: time.Now(), Unsealed: waiting, Publishers: 1, Mirrors: []string{"rack1"}},
		{Name: "live/" + markup, Format: client.FormatLines, Trouble: markup},
	}, nil
}

func (networked) Pipelines(context.Context, client.PipelinesRequest) ([]client.Pipeline, error) {
	spec := client.PipelineSpec{Name: "peaks", Source: client.PipelineSource{Stream: "live/detector"}, Stages: []client.Stage{{Name: "filter"}, {Name: "fit"}}, Output: "live/peaks"}
	return []client.Pipeline{
		{PipelineSpec: spec, ID: "a", Owner: "ann", State: client.PipelineRunning, Started: time.Now(), Written: 5210, Hosts: map[string]string{"fit": "rack1"}},
		{PipelineSpec: spec, ID: "b", Owner: "bob", State: client.PipelineFailed, Started: time.Now(), Ended: time.Now(), SetAside: 2, Trouble: markup},
	}, nil
}

const (
	markup = `"'><img src=x onerror=document.title=1>`
	// storedPage would show itself if it ever ran.
	storedPage = `<svg xmlns="http://www.w3.org/2000/svg"><script>localStorage.ran = 1</script></svg>`
	// slowUpdates plays updates that take so many milliseconds, of which the first times out, and shows the wait after each.
	slowUpdates = `(async () => {
		let clock = 0, seen = [];
		Date.now = () => clock;
		schedule = wait => seen.push((notice.textContent ? "stale:" : "fresh:") + wait);
		for (const took of [15000, 4000, 0, 0, 9000, 3000, 0]) {
			fetch = async () => {
				if ((clock += took) == 15000) throw new DOMException("", "TimeoutError");
				return new Response(document.documentElement.outerHTML);
			};
			await tick();
		}
		main.textContent = seen.join(" ");
	})(); 0`
)

// One browser serves all the parts, as starting it takes longer than they do.
func TestInABrowser(t *testing.T) {
	l := newLab(t, settings, func(e *engine.Engine) access.Archive { return networked{e} })
	b := l.openBrowser()
	l.offerScale()
	long := strings.Repeat("long", 60)
	l.put("raw", map[string]string{markup + ".svg": storedPage, "caf\xe9\u202e\n.html": storedPage, long: "x", "run42/scan.h5": "scan"}, "T=300", "note="+markup)
	_, err := l.archive.AddRecipe(t.Context(), client.AddRecipeRequest{Step: client.Step{
		Command: []string{"echo", "</text>" + storedPage}, Inputs: []client.Path{"raw/" + markup + ".svg"}, Outputs: []client.Path{"raw/run42/scan.h5"},
	}})
	must(t, err)

	t.Log("signing in, searching and requesting, by keyboard alone")
	b.open("/files")
	b.picture("login")
	b.enter("[name=token]", l.token("boss", client.RightsAdmin))
	b.shows("tools/")
	b.enter("[name=match]", `T >= 300 && name glob "*.h5"`)
	b.shows("raw/run42/scan.h5")
	b.enter("tbody a", "")
	b.until(`document.querySelector(".drawing img").naturalWidth > 0`)
	b.enter(`nav a[href="/results"]`, "")
	b.shows("Scales the <b>lattice</b>.")
	b.enter(`[name="value.T"]`, "2.25")
	b.shows("out/ising-2.25.txt")

	t.Log("an update keeps the focus, what was typed and what was unfolded")
	b.enter("#offerings summary", "")
	b.tabTo(`[name="value.T"]`)
	b.do(chromedp.KeyEvent("3.5"))
	b.run(`fetch("/results?offering=scale", {method: "POST", body: new URLSearchParams({"value.T": "1.5", "value.MODEL": "potts"})}); 0`)
	b.shows("out/potts-1.5.txt")
	b.until(`document.activeElement.value == "3.5" && document.querySelector("#offerings details").open`)

	t.Log("names stay text, and stored pages are only saved")
	b.open("/files?path=raw")
	b.shows(markup + ".svg")
	b.shows(`"caf\xe9\u202e\n.html"`)
	saved := t.TempDir()
	_, err = chromedp.CallBrowser(b.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allowAndName", DownloadPath: saved})
	must(t, err)
	for i, name := range []string{markup + ".svg", "caf\xe9\u202e\n.html"} {
		b.open(at("/file", "raw/"+name))
		b.enter("#download", "")
		l.eventually("the download of "+name, func() (bool, string) {
			files, _ := filepath.Glob(filepath.Join(saved, "*"))
			whole := 0
			for _, file := range files {
				if got, _ := os.ReadFile(file); string(got) == storedPage {
					whole++
				}
			}
			return whole > i, fmt.Sprint(files)
		})
	}
	b.open(at("/lineage.svg", "raw/run42/scan.h5"))
	b.until(`origin == "null" && document.querySelector("text") && !document.querySelector("script, img, parsererror")`)

	t.Log("an outage shows without a reload")
	b.open("/")
	b.shows("Your data is safe")
	b.run(`window.unreloaded = true`)
	l.unplug("nas")
	b.shows("Some data is at risk")
	b.until(`window.unreloaded && !localStorage.ran`)

	t.Log("every page fits, and loads only from gemsd")
	for name, path := range map[string]string{
		"overview": "/", "stores": "/stores", "problems": "/problems", "history": "/history?period=hour", "files": "/files?path=raw", "file": at("/file", "raw/run42/scan.h5"),
		"long": at("/file", "raw/"+long), "results": "/results", "streams": "/streams", "savings": "/savings", "links": "/links",
	} {
		b.open(path)
		for _, width := range []int64{1280, 800, 360} {
			b.do(chromedp.EmulateViewport(width, 800))
			b.until(`document.querySelector("nav [aria-current]") && document.documentElement.scrollWidth <= innerWidth`)
			b.picture(fmt.Sprint(name, "-", width))
		}
		b.until(`!document.querySelector("[onerror]") && performance.getEntriesByType("resource").every(r => r.name.startsWith(origin + "/"))`)
	}
	b.open("/streams")
	b.shows("fit on rack1")
	_, err = chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}}})
	must(t, err)
	b.until(`parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 50`)
	b.picture("dark")

	t.Log("one stall does not slow the updates down, but a page that is always slow does")
	b.open("/files?match=T%3D%3D300") // A search has no timer of its own to get in the way.
	b.run(slowUpdates)
	b.shows("stale:0 fresh:0 fresh:0 fresh:0 fresh:0 fresh:30000 fresh:0")
	b.open("/streams")

	t.Log("a page says when it is out of date, and closes with its token")
	b.run(`window.reach = fetch; fetch = () => Promise.reject(new TypeError()); schedule(0)`)
	b.shows("gemsd does not answer")
	l.revoke("boss")
	b.until(`(fetch = window.reach ?? fetch, schedule(0), true)`)
	b.shows("Paste your token")
}

func (b tab) picture(name string) {
	if *screenshots != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b, err)
		must(b, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}
