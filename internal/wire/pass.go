package wire

// A node's port serves a stream's readers in the same frames, with no upgrade:
//
//	reader: Request (a Pass), Request (what to deliver), and then Request (a later Pass)*
//	node:   Delivery*, then Result

// ReaderALPN, in a handshake with a node, asks for that in place of what it serves other hosts.
const ReaderALPN = "gems-reader"

// Pass shows that gemsd has admitted a reader.
type Pass struct {
	Protocol string
	Ticket   []byte
}
