package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/gems-archive/gems/client"
)

func TestResearcherWorksFromAnotherMachine(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	early := l.run(0, "token add early --rights read").stdout.String()
	s := l.serveRemotely()
	ann := s.visitor("ann", "--rights write")
	l.fill(3000, numbered("src/f", 40)...)
	l.fill(17<<20, "src/large")
	ann.run(0, "put src raw --meta T=300")
	ann.returns("raw", "src")
	ann.run(0, "check src raw")
	ann.lists("match T==300&&size>1MB", "raw/large")
	ann.run(0, "status").says("Your data is safe")
	ann.run(0, "where raw/large").omits(l.dir)
	ann.run(1, "gc").says("token ann may not", "admin rights")
	ann.run(1, "run --out x -- touch x").says("the run right")
	ann.run(2, "init other").says("on the control host")
	l.expect(!l.exists("absent.yaml"), "no configuration to be written")
	l.run(0, "log raw").says("token ann")
	s.visitor("boss", "--rights admin").run(anyExit, "doctor").says("PROBE")

	// A token from before the first start pins the same certificate. Windows saved this one.
	l.write("early.token", []byte("\uFEFF"+strings.TrimSpace(early)+"\r\n"))
	l.run(0, "ls raw --token-file early.token --server "+s.url).says("raw/large")
	l.write("home/ann.token", []byte(ann.issued.Secret))
	l.fill(10, "home/notes")
	l.run(0, "put home home --token-file home/ann.token --server "+s.url)
	l.lists("ls home", "home/notes")
	l.run(2, "ls --server "+s.url).says("$GEMS_TOKEN")
	l.run(2, "ls --server "+s.url+" --token-file "+ann.issued.Secret).omits(ann.issued.Secret)
	l.run(2, "ls --token-file early.token --server http"+strings.TrimPrefix(s.url, "https")).says("https://")

	l.run(2, "token add ANN --rights read").says("already")
	l.run(0, "token ls").says("ann", "write", "never").omits(ann.issued.Secret)
	l.run(0, "token revoke ann --dry-run")
	ann.run(0, "ls")
	l.run(0, "token revoke ann")
	ann.run(1, "ls").says("revoked")
	secret := strings.Split(strings.Split(ann.issued.Secret, ".")[0], "_")[2]
	s.daemon.signal(syscall.SIGTERM).exits(0).omits(secret)
	l.noTrace(secret, "gems.state", "a", "b")

	// With another key, gemsd is a stranger to the tokens.
	l.remove("gems.state/api.key")
	l.run(1, "ls --token-file early.token --server "+l.serveRemotely().url).says("the token was not sent")
}

func TestNoPortIsOpenUnasked(t *testing.T) {
	l := newLab(t, twoCopies, "a", "b")
	daemon := l.serve().omits(`"listen"`)
	l.run(0, "token add ann --rights read").says("No port is open")
	listening, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", daemon.cmd.Process.Pid))
	l.must(err)
	six, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp6", daemon.cmd.Process.Pid))
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", daemon.cmd.Process.Pid))
	l.must(err)
	for _, fd := range descriptors {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", daemon.cmd.Process.Pid, fd.Name()))
		if inode, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:["); isSocket {
			l.expect(!slices.Contains(strings.Fields(string(listening)+string(six)), inode), "no TCP socket", target)
		}
	}
}

func TestOperatorsCertificateIsVerifiedAsUsual(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	l.run(0, "token add maker --rights read") // for a certificate to borrow
	l.rename("gems.state/api.crt", "cert.pem")
	l.rename("gems.state/api.key", "key.pem")
	l.configure(twoCopies+"listen: {address: '127.0.0.1:0', cert_file: cert.pem, key_file: key.pem}\n", "a", "b")
	ann := l.serveRemotely().visitor("ann", "--rights read")
	ann.run(1, "ls").says("certificate", "$SSL_CERT_FILE")
	ann.env = append(ann.env, "SSL_CERT_FILE="+l.path("cert.pem"))
	ann.run(0, "ls")
}

func TestPlainHTTP(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	s := l.serveRemotely()
	ann := s.visitor("ann", "--rights write --path raw")
	// Equal segments share a blob, so their pieces arrive out of order.
	same := noise("same", 16<<20)
	large := slices.Concat(same, noise("other", 16<<20), same, []byte("tail"))
	for path, data := range map[string][]byte{"raw/large": large, "raw/caf%E9%3F": []byte("small"), "raw/empty": nil} {
		ann.fetch(200, fmt.Sprintf("PUT /v1/files/%s?meta=T=300&sha256=%x", path, sha256.Sum256(data)), data)
		l.expect(bytes.Equal(ann.fetch(200, "GET /v1/files/"+path, nil), data), path+" to come back")
	}
	l.lists("match T==300", "raw/caf\xe9?", "raw/empty", "raw/large")
	taken := ann.fetch(409, "PUT /v1/files/raw/empty", []byte("other"))
	l.expect(bytes.Contains(taken, []byte("add ?replace")), "the option's name in a URL", string(taken))
	l.expect(bytes.Contains(taken, []byte(`"written_bytes":0`)), "nothing to be written", string(taken))
	wrong := ann.fetch(409, fmt.Sprintf("PUT /v1/files/raw/wrong?sha256=%x", sha256.Sum256(nil)), []byte("other"))
	l.expect(bytes.Contains(wrong, []byte("checksum differs")), "the reason", string(wrong))
	ann.fetch(200, "PUT /v1/files/raw/empty?replace", []byte("other"))
	ann.fetch(400, "PUT /v1/files/raw/x?replase", nil)
	ann.fetch(400, "PUT /v1/files/raw/%2E%2E/x", nil)
	ann.fetch(403, "PUT /v1/files/x", nil)
	ann.fetch(404, "GET /v1/files/raw/wrong", nil)
	ann.fetch(400, "POST /v1/Remove", []byte(`{"path": "raw/large", "dryrun": true}`))
	ann.fetch(200, "POST /v1/Status", nil)

	l.rotIn("raw/caf\xe9?", "a", "b")
	ann.fetch(500, "GET /v1/files/raw/caf%E9%3F", nil)

	stranger := ann
	stranger.issued.Secret = ""
	for _, line := range []string{"GET /v1/openapi.json", "GET /", "POST /v1/Status", "POST /call/Status", "GET /v1/files/raw/large"} {
		stranger.fetch(401, line, nil)
	}
}

func TestRealRepliesFitTheOpenAPIDocument(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b", "c")
	l.fill(100, "src/in")
	l.run(0, "put src raw --meta T=300 --meta who=ann")
	boss := l.serveRemotely().visitor("boss", "--rights admin --expires 1d")
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(boss.fetch(200, "GET /v1/openapi.json", nil)))
	l.must(err)
	// A field that the document lacks is a fault too.
	for _, schema := range document.(map[string]any)["components"].(map[string]any)["schemas"].(map[string]any) {
		schema.(map[string]any)["additionalProperties"] = false
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	l.must(compiler.AddResource("urn:gems", document))
	fits := func(pointer string, text []byte) {
		l.Helper()
		schema, err := compiler.Compile("urn:gems#" + pointer + "/content/application~1json/schema")
		l.must(err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		l.must(err)
		l.must(schema.Validate(value))
	}
	step := `"command": ["cp", "raw/in", "out"], "inputs": ["raw/in"], "outputs": ["out"]`
	for _, call := range []string{
		`Make {"steps": [{` + step + `}]}`, `Recipes {}`, `RecipeLog {"path": "out"}`, `Lineage {"path": "out"}`, `Where {"path": "out"}`,
		`Pin {"path": "out"}`, `Plan {}`, `Approve {}`, `Forecast {}`, `List {"recursive": true, "folders": true}`, `Match {"expr": "T == 300"}`,
		`GetMeta {"path": "raw/in"}`, `MetaKeys {}`, `SetMeta {"changes": [{"path": "raw", "set": {"ok": true}}]}`,
		`Offer {"files": [{"path": "x", "kind": "file"}]}`, `Fit {"bytes_by_rule": {"all": 1}}`, `Move {"from": "raw", "to": "new"}`,
		`Remove {"path": "new/in"}`, `Undelete {"path": "new/in"}`, `ChangeStore {"action": "pause", "name": "c"}`, `Status {}`, `Problems {"all": true}`,
		`Risk {"without": "a"}`, `Snapshot {}`, `Usage {}`, `Log {}`, `Audit {}`, `Repair {}`, `GC {}`, `Steer {"action": "retry"}`, `Init {}`,
		`Rebalance {"dry_run": true}`, `Drain {"name": "a", "dry_run": true}`, `AddToken {"name": "x", "rights": "read"}`, `Tokens {}`, `RevokeToken {"name": "x"}`,
	} {
		method, request, _ := strings.Cut(call, " ")
		fits("/paths/~1v1~1"+method+"/post/requestBody", []byte(request))
		fits("/paths/~1v1~1"+method+"/post/responses/200", boss.fetch(200, "POST /v1/"+method, []byte(request)))
	}
	fits("/paths/~1v1~1files~1{path}/put/responses/200", boss.fetch(200, "PUT /v1/files/x", []byte("x")))
	fits("/components/responses/Failure", boss.fetch(404, "POST /v1/List", []byte(`{"path": "absent"}`)))
}

func TestPathLimitsHoldEverywhere(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	l.fill(100, "src/ann/mine", "src/ann/sub/deep", "src/anna/SECRET1", "src/bob/SECRET2", "src/bob/SECRET3", "src/shared.txt")
	l.run(0, "put src lab")
	l.run(0, "meta set lab/bob SECRETKEY=SECRETVALUE T=SECRETTEXT")
	l.run(0, "meta set lab/ann T=300")
	l.run(0, "mv lab/bob/SECRET3 lab/ann/moved")
	s := l.serveRemotely()
	l.run(0, "run --in lab/bob/SECRET2 --out lab/ann/derived -- sh -c", "echo SECRETLOG; cp lab/bob/SECRET2 lab/ann/derived")
	l.run(0, "meta unset lab/ann/moved SECRETKEY T")
	l.run(0, "rm lab/anna/SECRET1")
	l.fill(100, "lost")
	l.run(0, "put lost lab/bob/SECRET4")
	l.rotIn("lab/bob/SECRET4", "a", "b")
	l.run(4, "audit --verify")
	ann := s.visitor("ann", "--rights write --run --path lab/ann --path lab/shared.txt --path not/yet")

	ann.lists("ls", "lab")
	ann.lists("ls lab", "lab/ann", "lab/shared.txt")
	ann.lists("ls -r", "lab/ann/derived", "lab/ann/mine", "lab/ann/moved", "lab/ann/sub/deep", "lab/shared.txt")
	ann.lists("ls --trash")
	ann.lists("match T>1", "lab/ann/derived", "lab/ann/mine", "lab/ann/sub/deep")
	ann.run(0, "get lab got")
	l.expect(len(l.files("got")) == 5, "only her files", l.files("got"))
	status := ask[client.Status](ann.lab, 0, "status")
	l.expect(status.Files == 5 && status.Problems == 0, "the health of her files", status)
	for _, line := range []string{
		"ls --versions", "match T>1", "match SECRETKEX==1&&false", "meta keys", "log", "log lab/ann/moved", "problems --all", "status", "df", "df lab/ann",
		"where lab/ann/derived", "lineage lab/ann/derived", "recipe ls", "recipe log lab/ann/derived", "approve",
	} {
		ann.run(anyExit, "--json "+line).omits("SECRETKEY", "SECRET1", "SECRET2", "SECRET3", "SECRET4", "SECRETLOG", "SECRETTEXT", "lab/bob", l.dir, `"denied"`)
	}
	for _, line := range []string{
		"ls lab/bob", "ls lab/absent", "get lab/bob/SECRET2 x", "put src lab", "put lost lab/anna/x", "rm -r lab", "undelete lab/anna", "log lab/bob",
		"mv lab/ann/mine lab/bob/x", "mv lab/bob/SECRET2 lab/ann/x", "meta set lab T=1", "risk", "token ls",
		"run --in lab/bob --out lab/ann/x -- true", "run --tools lab/bob --out lab/ann/x -- true", "run --out lab/x -- true",
	} {
		ann.run(1, line).says("may not")
	}
	ann.run(0, "run --in lab/ann/mine --out not/yet/copy -- sh -c", "echo HERLOG; cp lab/ann/mine not/yet/copy")
	ann.run(0, "recipe log not/yet/copy").says("HERLOG")
	ann.run(0, "lineage not/yet/copy").says("lab/ann/mine")
	failed, _ := ann.dial().Make(t.Context(), client.RunRequest{Steps: []client.Step{{Command: []string{"sh", "-c", "echo OOPS; false"}, Outputs: []client.Path{"lab/ann/y"}}}}, nil)
	l.expect(bytes.Contains(ann.post(200, "RecipeLog", client.RecipeLogRequest{ID: failed[0].Recipe}), []byte("OOPS")), "the log of her failed run")

	// Ids give no way round.
	secret, recipe := l.file("lab/bob/SECRET2").ID, l.file("lab/ann/derived").Recipe
	ann.post(404, "Where", client.WhereRequest{ID: secret, Path: "lab/ann/mine"})
	ann.post(404, "Recipes", client.RecipesRequest{ID: recipe})
	ann.post(404, "RecipeLog", client.RecipeLogRequest{ID: recipe, Path: "lab/ann/mine"})
	l.must(ann.dial().Fetch(t.Context(), client.FetchRequest{Files: []client.Wanted{{ID: secret}, {ID: recipe}}}, func(pieces []client.Piece) error {
		if len(pieces[0].Data) > 0 {
			return fmt.Errorf("got the bytes of %v", pieces[0].ID)
		}
		return nil
	}))
	// Nor does a cursor, or a stream that strays from its root.
	var page client.ListPage
	l.must(json.Unmarshal(ann.post(200, "List", client.ListRequest{Path: "lab/ann", Recursive: true, Cursor: `{"path":"lab/b","id":"0"}`}), &page))
	l.expect(len(page.Files) == 0, "nothing past her folder", page)
	_, err := ann.dial().Put(t.Context(), client.PutOptions{Root: "lab/ann"}, endlessFolders{"lab/stray"}, nil)
	l.expect(client.CodeOf(err) == client.CodeDenied, "the put to be denied", err)
	l.run(1, "ls lab/stray")
}

// endlessFolders offers one folder again and again.
type endlessFolders struct{ path client.Path }

func (endlessFolders) Read([]byte) (int, error)        { return 0, os.ErrInvalid }
func (endlessFolders) Finish() (client.Trailer, error) { return client.Trailer{}, nil }

func (e endlessFolders) Next() (client.FileInfo, error) {
	time.Sleep(time.Millisecond)
	return client.FileInfo{Path: e.path, Kind: client.KindFolder, Mode: 0o755, MTime: time.Unix(1, 0)}, nil
}

func TestRevokingOrExpiryEndsCallsInFlight(t *testing.T) {
	l := newLab(t, twoCopies+listenOnLoopback, "a", "b")
	s := l.serveRemotely()
	ann := s.visitor("ann", "--rights write --run")
	running := ann.start("gemsctl", "run --out x -- sleep 600")
	l.eventually("the command runs", func() bool {
		jobs, _ := os.ReadDir(l.path("gems.state/work/jobs"))
		return len(jobs) > 0
	})
	l.run(0, "token revoke ann")
	running.exits(1).says("the token was revoked")

	brief := s.visitor("brief", "--rights write --expires 3s")
	_, err := brief.dial().Put(t.Context(), client.PutOptions{}, endlessFolders{"x"}, nil)
	l.expect(client.CodeOf(err) == client.CodeUnauthorized, "the put to end with the token", err)
	brief.run(1, "ls").says("expired")
}

func TestLocalUsersHaveTheirRights(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("changing user needs root")
	}
	l := newLab(t, twoCopies, "a", "b")
	l.fill(100, "src/f")
	l.serve()
	for _, name := range []string{"gems.state", "gems.state/gemsd.sock"} {
		l.must(os.Chown(l.path(name), 0, serviceID))
	}
	member := new(*l)
	member.user = &syscall.Credential{Uid: serviceID, Gid: serviceID}
	member.run(0, "put src raw")
	member.run(0, "gc")
	member.run(1, "run --out x -- touch x").says("the run right")
	member.run(1, "token add me --rights admin").says("admin rights")

	l.configure(twoCopies+fmt.Sprintf("users: [{group: %d, rights: read}, {user: %[1]d, rights: write, paths: mine}]\n", serviceID), "a", "b")
	member.lists("ls raw", "raw/f")
	member.run(0, "put src mine")
	member.run(1, "rm raw/f").says("may not change")
	member.run(1, "gc").says("admin rights")
	l.run(0, "log mine").says(fmt.Sprint(serviceID))
}

func TestRebuildTellsNothingOfHiddenInputs(t *testing.T) {
	l := newLab(t, listenOnLoopback+`prices: {storage: 1000, compute: 0.0001}
rules: [{name: out, match: [out/**], copies: 2, evict: true, host_programs: true}, {name: rest, copies: 2}]
`, "a", "b")
	l.fill(1<<20, "SECRET", "SECRET2")
	for in, out := range map[string]string{"SECRET": "out/fine", "SECRET2": "out/broken"} {
		l.run(0, "put "+in+" raw/"+in)
		l.double("raw/"+in, out)
	}
	l.evicts("out/broken", "out/fine")
	l.rotIn("raw/SECRET2", "a", "b")
	l.remove("gems.state/work/results")
	ann := l.serveRemotely().visitor("ann", "--rights write --path out")
	l.expect(bytes.Equal(ann.fetch(200, "GET /v1/files/out/fine", nil), slices.Repeat(l.read("SECRET"), 2)), "the rebuilt file")
	l.run(anyExit, "get out/broken x").says("SECRET2")
	ann.run(anyExit, "get out/broken x").says("could not be rebuilt").omits("SECRET")
	for _, line := range []string{"pin out/broken", "status", "problems --all", "log", "where out/broken", "ls -r", "check SECRET out/broken"} {
		ann.run(anyExit, "--json "+line).omits("raw/SECRET")
	}
}
