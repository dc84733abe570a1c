package client_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/client"
)

func drawRecords(t *rapid.T) (records []client.Record) {
	position, at := rapid.Int64Range(0, 1<<40).Draw(t, "first"), time.Unix(1_800_000_000, 0)
	for range rapid.IntRange(1, 20).Draw(t, "count") {
		r := client.Record{
			Position: position, Time: at, Data: rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "data"),
			Name: rapid.StringN(0, 3, -1).Draw(t, "name"), Landmark: rapid.Bool().Draw(t, "landmark"), Reduced: rapid.Bool().Draw(t, "reduced"),
		}
		if rapid.Bool().Draw(t, "file") {
			r.File = &client.RecordFile{Path: "s/big", Size: position, SHA256: client.Hash{1, 31: 2}}
		}
		records = append(records, r)
		position += rapid.Int64Range(1, 3).Draw(t, "step")
		at = at.Add(time.Duration(rapid.IntRange(0, 2).Draw(t, "later")) * time.Second)
	}
	return records
}

func sameRecord(a, b client.Record) bool {
	return a.Position == b.Position && a.Time.Equal(b.Time) && bytes.Equal(a.Data, b.Data) && a.Name == b.Name &&
		a.Landmark == b.Landmark && a.Reduced == b.Reduced && (a.File == b.File || a.File != nil && b.File != nil && *a.File == *b.File)
}

func TestABatchGivesBackItsRecordsFromAnyPosition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := drawRecords(t)
		var batch client.Batch
		for _, r := range records {
			batch.Append(r)
		}
		skip := rapid.IntRange(0, len(records)-1).Draw(t, "skip")
		rest := batch.From(records[skip].Position)
		if err := rest.Check(); err != nil || rest.End() != records[len(records)-1].Position+1 {
			t.Fatalf("it ends at %d: %v", rest.End(), err)
		}
		if got := slices.Collect(rest.Records()); !slices.EqualFunc(got, records[skip:], sameRecord) {
			t.Fatalf("got %v, want %v", got, records[skip:])
		}
		batch.Packed = batch.Packed[:rapid.IntRange(0, len(batch.Packed)-1).Draw(t, "cut")]
		if batch.Check() == nil {
			t.Fatal("a batch that was cut short passed")
		}
	})
}

func TestAnyBytesPassABatchsCheckOnlyIfTheyHoldItsCount(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		batch := client.Batch{Count: rapid.IntRange(0, 3).Draw(t, "count"), Packed: rapid.SliceOfN(rapid.Byte(), 0, 8).Draw(t, "packed")}
		if got := len(slices.Collect(batch.Records())); batch.Check() == nil && got != batch.Count {
			t.Fatalf("it holds %d records, not %d", got, batch.Count)
		}
	})
}
