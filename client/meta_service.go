package client

// MetaService finds files by their metadata, and changes it.
type MetaService interface{}
