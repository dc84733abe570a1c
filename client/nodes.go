package client

// NodeService adds and revokes nodes.
type NodeService interface{}
