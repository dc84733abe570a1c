package blob

import (
	"archive/tar"
	"bytes"
	"io"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// sealed packs the contents, and drops those that keep refuses.
func sealed(label string, contents [][]byte, keep func(Hash) bool) ([]byte, []Member) {
	pack := NewPack(label)
	for _, data := range contents {
		copy(pack.Slot(int64(len(data))), data)
		pack.Add(Sum(data), int64(len(data)))
	}
	buffer := pack.Seal(keep)
	if buffer == nil {
		return nil, nil
	}
	defer buffer.Release()
	return bytes.Clone(buffer.Data), pack.Members
}

func keepAll(Hash) bool { return true }

func TestPackRoundTrip(t *testing.T) {
	content := rapid.Custom(func(t *rapid.T) []byte {
		length := rapid.OneOf(rapid.IntRange(1, 3000), rapid.SampledFrom([]int{511, 512, 513, 1024})).Draw(t, "length")
		return bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, length)
	})
	rapid.Check(t, func(t *rapid.T) {
		contents := rapid.SliceOfN(content, 0, 8).Draw(t, "contents")
		keep := func(h Hash) bool { return h[0]%3 != 0 }
		kept := slices.DeleteFunc(slices.Clone(contents), func(data []byte) bool { return !keep(Sum(data)) })
		pack, members := sealed("raw", contents, keep)
		// Nothing of a dropped member, or of the buffer's last user, may remain.
		if plain, _ := sealed("raw", kept, keepAll); !bytes.Equal(pack, plain) {
			t.Fatal("equal members gave different packs")
		}
		if other, _ := sealed("secret", kept, keepAll); len(kept) > 0 && bytes.Equal(pack, other) {
			t.Fatal("different labels gave one pack")
		}
		if listed := ReadMembers(pack); !slices.Equal(listed, members) || len(members) != len(kept) {
			t.Fatalf("packed %v and listed %v", members, listed)
		}
		reader := tar.NewReader(bytes.NewReader(pack))
		for i, m := range members {
			header, err := reader.Next()
			if err != nil {
				t.Fatal(err)
			}
			untarred, err := io.ReadAll(reader)
			data, intact := m.In(pack, 0)
			if err != nil || !intact || header.Name != m.Hash.String() || !bytes.Equal(data, kept[i]) || !bytes.Equal(untarred, kept[i]) {
				t.Fatalf("member %d came back wrong (%v)", i, err)
			}
			data[len(data)-1] ^= 1
			if _, intact := m.In(pack, 0); intact {
				t.Fatalf("damage to member %d went unnoticed", i)
			}
		}
	})
}

func TestPackFillsToItsLimit(t *testing.T) {
	pack := NewPack("raw")
	const most = TargetSize - tarBlock - PackTrailer
	if !pack.Fits(most) || pack.Fits(most+1) {
		t.Fatal("the limit is misplaced")
	}
	pack.Add(Sum(pack.Slot(most)), most)
	buffer := pack.Seal(keepAll)
	defer buffer.Release()
	if len(buffer.Data) != TargetSize {
		t.Fatalf("the pack has %d bytes", len(buffer.Data))
	}
}

// FuzzReadMembers checks that no pack, however damaged, leads a reader outside it.
func FuzzReadMembers(f *testing.F) {
	pack, _ := sealed("raw", [][]byte{[]byte("one"), bytes.Repeat([]byte("two"), 200)}, keepAll)
	f.Add(pack, int64(512), int64(3))
	f.Add(pack[:1700], int64(-1), int64(1<<63-1))
	f.Fuzz(func(t *testing.T, pack []byte, offset, length int64) {
		var end int64
		for _, m := range ReadMembers(pack) {
			if m.Offset < end+tarBlock || m.Length < 0 || m.Length > int64(len(pack))-m.Offset {
				t.Fatalf("%+v overlaps another member, or lies outside %d bytes", m, len(pack))
			}
			end = m.Offset + m.Length
		}
		if data, intact := (Member{Hash: Sum([]byte("one")), Offset: offset, Length: length}).In(pack, 0); intact && string(data) != "one" {
			t.Fatalf("%q passed for a member", data)
		}
	})
}
