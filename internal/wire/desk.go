package wire

// A node's local socket speaks in the same frames, with no upgrade:
//
//	node:   Request (a Greeting), and once gemsd has taken the visit up, Request (a Welcome)
//	client: for a put, (Request (a rule's name) (File Data* Trailer)* End)* and then End
//	node:   for a get, (Pieces Data)*

// Greeting is all that a node tells a client for whom gemsd has not vouched.
type Greeting struct {
	Protocol string
	Node     string
	// Visit is the secret by which the client names this connection to gemsd.
	Visit string
}

// Welcome lists the rules whose files the node takes.
type Welcome struct{ Rules []string }
