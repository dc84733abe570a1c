package config

// Listen says where the API is served over TLS.
type Listen struct {
	// Address is host:port, or empty to open no port.
	Address string
	// CertFile and KeyFile are absolute paths, or empty to let gemsd make a certificate.
	CertFile, KeyFile string
}

// User gives rights to a local user, or to the members of a group.
type User struct {
	// One of User and Group is set, to a name or a number.
	User, Group string
}
