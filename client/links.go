package client

// LinkService shows what is known of the links between hosts.
type LinkService interface{}
