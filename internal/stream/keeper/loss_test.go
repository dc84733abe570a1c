package keeper_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/gems-archive/gems/client"
)

func resume(id string, position int64) client.SubscribeRequest {
	return client.SubscribeRequest{Resume: &client.Cursor{Stream: id, Position: position}}
}

func TestALostOrOlderLogGivesANewIDAndRefusesCursorsPastTheLoss(t *testing.T) {
	for name, kept := range map[string]int64{"lost": 1, "older": 2, "older than its files": 3} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.publish("p", lines(0, "a"))
			id := r.seal().ID
			r.publish("p", lines(1, "b"))
			restore := r.backUp("state/streams")
			if r.publish("p", lines(2, "c")); kept == 3 {
				r.seal()
			}
			r.publish("p", lines(3, "d"))
			if restore(); kept == 1 {
				r.lose("state/streams")
			}
			r.restart()
			if s := r.describe(); s.ID == id || s.Records != kept || !strings.Contains(s.Trouble, "were lost") {
				t.Fatalf("got %+v", s)
			}
			_, err := r.try("p", lines(4, "e"))
			r.refused(err, "send those between")
			r.publish("q", lines(0, "x", "y", "z"))
			r.restart()
			if records, err := r.read(resume(id, kept)); err != nil || len(records) != 3 {
				t.Fatalf("a cursor before the loss: %v, %v", records, err)
			}
			if records, err := r.read(resume(id, kept+1)); err == nil {
				t.Fatalf("a cursor past the loss got %v", records)
			}
		})
	}
}

func TestACutInsideAParcelKeepsTheCheckpointTrueAfterALoss(t *testing.T) {
	r := newRig(t, "")
	meta, _ := client.ParseMeta([]string{"instrument=afm"})
	r.change(client.StreamRequest{Action: client.StreamSet, Meta: meta, Sealing: &client.Sealing{AtLandmarks: true}})
	p := parcel(0, client.Record{Data: []byte("a"), Landmark: true}, client.Record{Data: []byte("b")})
	p.Checkpoint = "after b"
	r.publish("p", p)
	r.eventually("the first span is sealed", func() bool { return r.describe().UnsealedRecords == 1 })
	r.lose("state")
	r.recover()
	if ack := r.publish("p"); ack.Sequence != 2 || ack.Checkpoint != "after b" {
		t.Fatalf("got %+v", ack)
	}
	r.holds(0, "a", "b")
	for expr, want := range map[string]int{`instrument == "afm" && size == 2`: 1, `name == "other"`: 0} {
		if found, err := r.Streams(r.ctx, client.StreamsRequest{Expr: expr}); err != nil || len(found) != want || want > 0 && !found[0].Sealing.AtLandmarks {
			t.Fatalf("%s: got %+v, %v", expr, found, err)
		}
	}
}

func TestAnOldCatalogStopsTheStreamUntilRecover(t *testing.T) {
	r := newRig(t, "")
	r.publish("p", lines(0, "a"))
	restore := r.backUp("state")
	r.publish("p", lines(1, "b"))
	id := r.seal().ID
	restoreLog := r.backUp("state/streams")
	restore()
	restoreLog()
	r.restart()
	_, err := r.try("q", lines(0, "x"))
	r.refused(err, "gemsctl recover")
	_, err = r.Recover(r.ctx, client.NoProgress)
	r.must(err)
	r.publish("p", lines(1, "b", "c"))
	if r.holds(0, "a", "b", "c"); r.describe().ID != id {
		t.Fatal("nothing was lost, yet it has a new id")
	}
}

func TestADamagedLogIsNeverReadPastInSilence(t *testing.T) {
	r := newRig(t, "")
	for n, text := range []string{"first", "second", "third"} {
		r.publish("p", lines(int64(n), text))
	}
	id := r.describe().ID
	r.stop()
	blocks, _ := filepath.Glob(r.path("state/streams/jetstream/*/streams/*/msgs/*.blk"))
	data, err := os.ReadFile(blocks[0])
	r.must(err)
	r.must(os.WriteFile(blocks[0], bytes.Replace(data, []byte("second"), []byte("sec0nd"), 1), 0o600))
	r.restart()
	records, err := r.read(resume(id, 0))
	if err == nil && (len(records) != 1 || r.describe().ID == id) {
		t.Fatalf("got %v under the id %s", records, r.describe().ID)
	} else if err != nil {
		r.refused(err, "damaged at position 1")
	}
}

func TestAStreamsFilesCannotBeReplacedOrMovedAndAHoleIsNamed(t *testing.T) {
	r := newRig(t, "")
	for n, text := range []string{"a", "b", "c", "d"} {
		r.publish("p", lines(int64(n), text))
		r.seal()
	}
	const second, third, notes = probe + "/0000000000000001.txt", probe + "/0000000000000002.txt", probe + "/.gems-stream"
	for _, path := range []client.Path{second, probe + "/0000000000000099.txt", probe + "/0000000000000004.txt/x", notes + "/stream.json", notes + "/9.json"} {
		r.refused(r.put(path, []byte("forged\n")), "only the stream")
	}
	r.must(r.put(probe+"/README.txt", []byte("notes")))
	_, err := r.Move(r.ctx, client.MoveRequest{From: probe + "/README.txt", To: probe + "/0000000000000009.txt"})
	r.refused(err, "only the stream")
	for _, path := range []client.Path{"raw", probe, notes, notes + "/stream.json"} {
		_, err := r.Remove(r.ctx, client.RemoveRequest{Path: path, Recursive: true})
		r.refused(err, "gemsctl stream rm")
		_, err = r.Move(r.ctx, client.MoveRequest{From: path, To: "elsewhere"})
		r.refused(err, "gemsctl stream rm")
	}
	_, err = r.Move(r.ctx, client.MoveRequest{From: second, To: "elsewhere"})
	r.refused(err, "gemsctl stream rm")

	for _, path := range []client.Path{second, third} {
		_, err = r.Remove(r.ctx, client.RemoveRequest{Path: path})
		r.must(err)
	}
	r.restart()
	_, err = r.read(from(0))
	r.refused(err, string(second), string(third), "undelete", "position 3")
	r.holds(3, "d")
	_, err = r.Undelete(r.ctx, client.UndeleteRequest{Path: probe})
	r.must(err)
	r.holds(0, "a", "b", "c", "d")
}

func TestARemovedStreamStaysRemovedAndLeavesItsFiles(t *testing.T) {
	r := newRig(t, "")
	r.publish("p", lines(0, "a"))
	old := r.change(client.StreamRequest{Action: client.StreamRemove})
	_, err := r.try("p")
	r.refused(err, "files of an earlier stream")
	r.lose("state")
	r.recover()
	if streams, _ := r.Streams(r.ctx, client.StreamsRequest{}); len(streams) > 0 || string(r.files(probe)[0]) != "a\n" {
		t.Fatalf("got %+v", streams)
	}
	_, err = r.Remove(r.ctx, client.RemoveRequest{Path: probe, Recursive: true})
	r.must(err)
	r.publish("p", lines(0, "new"))
	if report, _ := r.Undelete(r.ctx, client.UndeleteRequest{Path: probe}); report.Files > 0 {
		t.Fatalf("the earlier stream's files came back among the new one's: %+v", report)
	}
	if r.holds(0, "new"); r.describe().ID == old.ID {
		t.Fatal("the new stream has the old id")
	}
}

func TestAForgedDefinitionLeadsToNoOtherStream(t *testing.T) {
	r := newRig(t, "")
	r.publish("p", lines(0, "secret"))
	genuine := r.files(probe + "/.gems-stream")[0]
	r.must(r.put("copy/.gems-stream/stream.json", genuine))
	r.must(r.put("mine/.gems-stream/stream.json", bytes.ReplaceAll(genuine, []byte(probe), []byte("mine"))))
	r.must(r.put("junk/.gems-stream/stream.json", []byte("{")))
	r.lose("state/catalog.db*")
	report := r.recover()
	if streams, _ := r.Streams(r.ctx, client.StreamsRequest{}); len(streams) != 1 || !strings.Contains(strings.Join(report.Notes, ""), `"mine" could not be restored`) {
		t.Fatalf("got %+v, %q", streams, report.Notes)
	}
	r.holds(0, "secret")
}

func TestNotesNeverGoWhereTheDataMayNot(t *testing.T) {
	r := newRig(t, `rules: [{name: private, match: ["raw/**/*.txt"], copies: 1, stores: [a]}]`)
	_, err := r.try("p")
	r.refused(err, "rule private", `"raw/probe/**"`)
}

func TestMovingTheLogWaitsUntilAllIsSealed(t *testing.T) {
	r := newRig(t, "")
	r.publish("p", lines(0, "a"))
	r.settings = "streams: {nats: " + outsideServer(t) + "}"
	r.restart()
	_, err := r.try("p")
	r.refused(err, "streams.nats", "stream seal")
	outside := r.settings
	r.settings = ""
	r.restart()
	r.seal()
	r.settings = outside
	r.restart()
	big := strings.Repeat("x", 200_000)
	r.publish("p", lines(0, "a", big, big, big, big), lines(5, big, big, big, big))
	r.restart()
	if r.holds(7, big, big); r.seal().UnsealedRecords != 0 {
		t.Fatal("it is not sealed")
	}
}

func outsideServer(t *testing.T) (url string) {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, NoLog: true})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(patience) {
		t.Fatal("NATS did not start")
	}
	return s.ClientURL()
}
