package client

// RouteService moves data between sites.
type RouteService interface{}
