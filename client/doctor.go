package client

// DoctorService examines the configuration and the stores.
type DoctorService interface{}
