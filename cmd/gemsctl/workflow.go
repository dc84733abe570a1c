package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
)

// noNode, as a node's socket, sends every byte through gemsd.
const noNode = "none"

func nodeSocketFlag(cmd *cobra.Command, socket *string) {
	cmd.Flags().StringVar(socket, "node-socket", "", "move the bytes through the gemsnode at `SOCKET`, or none (default $GEMS_NODE_SOCKET, or with --server "+client.DefaultNodeSocket+")")
}

// byNode has put and get use this machine's gemsnode, if there is one.
func (a *app) byNode(svc client.Service, socket string) client.Service {
	if socket = cmp.Or(socket, os.Getenv("GEMS_NODE_SOCKET")); socket == "" && a.server() != "" {
		if _, err := os.Lstat(client.DefaultNodeSocket); err == nil {
			socket = client.DefaultNodeSocket
		}
	}
	if socket == "" || socket == noNode {
		return svc
	}
	return client.OnNode(svc, socket, func(cause error) { a.note("the bytes go through the control host: " + cause.Error()) })
}
