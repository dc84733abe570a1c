package sftp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

// Packets of SFTP version 3 (draft-ietf-secsh-filexfer-02).
const (
	protocolVersion = 3

	packetInit     = 1
	packetVersion  = 2
	packetOpen     = 3
	packetClose    = 4
	packetRead     = 5
	packetWrite    = 6
	packetLstat    = 7
	packetFstat    = 8
	packetOpenDir  = 11
	packetReadDir  = 12
	packetRemove   = 13
	packetMkdir    = 14
	packetRmdir    = 15
	packetStat     = 17
	packetRename   = 18
	packetStatus   = 101
	packetHandle   = 102
	packetData     = 103
	packetName     = 104
	packetAttrs    = 105
	packetExtended = 200
	packetAnswer   = 201

	openRead   = 0x01
	openWrite  = 0x02
	openCreate = 0x08

	attrSize     = 0x01
	attrOwner    = 0x02
	attrMode     = 0x04
	attrTimes    = 0x08
	attrExtended = 0x80000000

	modeType   = 0o170000
	modeFile   = 0o100000
	modeFolder = 0o040000
	modeFIFO   = 0o010000
)

// OpenSSH's extensions, from its PROTOCOL file.
const (
	extensionSync   = "fsync@openssh.com"
	extensionRename = "posix-rename@openssh.com"
	extensionSpace  = "statvfs@openssh.com"
	extensionLimits = "limits@openssh.com"
)

// status is a server's refusal of one request. The words that come with it are
// dropped: OpenSSH's only repeat the code.
type status uint32

const (
	statusOK          status = 0
	statusEOF         status = 1
	statusNoSuchFile  status = 2
	statusDenied      status = 3
	statusFailure     status = 4
	statusUnsupported status = 8
)

func (s status) Error() string {
	switch s {
	case statusNoSuchFile:
		return "no such file or folder"
	case statusDenied:
		return "permission denied"
	case statusFailure:
		return "the server reports a failure"
	case statusUnsupported:
		return "the server does not support this"
	}
	return fmt.Sprintf("the server reports SFTP status %d", uint32(s))
}

// isStatus tells a server's answer from a failure to ask.
func isStatus(err error) bool {
	_, ok := errors.AsType[status](err)
	return ok
}

var errGarbled = errors.New("the server's answer is not SFTP; if the account's start-up files (such as .bashrc) print anything, make them silent")

// packet is a request being built.
type packet []byte

func (p packet) uint32(v uint32) packet { return binary.BigEndian.AppendUint32(p, v) }
func (p packet) uint64(v uint64) packet { return binary.BigEndian.AppendUint64(p, v) }
func (p packet) text(v string) packet   { return append(p.uint32(uint32(len(v))), v...) }
func (p packet) bytes(v []byte) packet  { return append(p.uint32(uint32(len(v))), v...) }

// begin leaves room for the length and the id.
func (p packet) begin(kind byte) packet { return append(p[:0].uint32(0), kind).uint32(0) }

func (p packet) finish(id uint32) packet {
	binary.BigEndian.PutUint32(p, uint32(len(p)-4))
	binary.BigEndian.PutUint32(p[5:], id)
	return p
}

func request(kind byte) packet        { return make(packet, 0, 256).begin(kind) }
func extended(name string) packet     { return request(packetExtended).text(name) }
func (p packet) mode(m uint32) packet { return p.uint32(attrMode).uint32(m) }

// fields reads an answer. Past its end every field is zero, and err is set.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) take(n uint32) []byte {
	if uint64(n) > uint64(len(f.rest)) {
		f.rest, f.err = nil, errGarbled
		return make([]byte, 8)
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) uint32() uint32 { return binary.BigEndian.Uint32(f.take(4)) }
func (f *fields) uint64() uint64 { return binary.BigEndian.Uint64(f.take(8)) }
func (f *fields) bytes() []byte  { return f.take(f.uint32()) }
func (f *fields) text() string   { return string(f.bytes()) }

type attributes struct {
	size     int64
	kind     uint32
	modified time.Time
}

func (f *fields) attributes() (a attributes) {
	present := f.uint32()
	if present&attrSize != 0 {
		a.size = int64(f.uint64())
	}
	if present&attrOwner != 0 {
		f.take(8)
	}
	if present&attrMode != 0 {
		a.kind = f.uint32() & modeType
	}
	if present&attrTimes != 0 {
		f.take(4)
		a.modified = time.Unix(int64(f.uint32()), 0)
	}
	if present&attrExtended != 0 {
		for n := f.uint32(); n > 0 && f.err == nil; n-- {
			f.bytes()
			f.bytes()
		}
	}
	// A file of unknown size must not pass for an empty one.
	if a.size < 0 || a.kind == modeFile && present&attrSize == 0 {
		f.err = errGarbled
	}
	return a
}

type entry struct {
	name string
	attributes
}

func (f *fields) entries() (entries []entry) {
	for n := f.uint32(); n > 0 && f.err == nil; n-- {
		name := f.text()
		f.bytes() // the line that ls would print
		entries = append(entries, entry{name, f.attributes()})
	}
	return entries
}
