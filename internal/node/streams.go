package node

import "github.com/gems-archive/gems/internal/stream/mirror"

// openStreams has the copies of streams share the folder's capacity, if it has one.
func (n *Node) openStreams() {
	opts := mirror.Options{StateDir: n.config.StateDir, Trust: n.trust, Log: n.log, Space: n.config.StreamSpace}
	f := n.stores.folder
	if f != nil && f.capacity > 0 {
		opts.Spare = f.spare
	}
	n.streams = mirror.NewHolder(opts)
	if f != nil {
		f.lent = n.streams.Used
	}
}
