package client

// Meta is a file's metadata, as a JSON object in canonical form. It is empty for none.
type Meta string

// MetaService finds files by their metadata, and changes it.
type MetaService interface{}
