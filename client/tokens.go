package client

// TokenService issues and revokes the tokens of remote users.
type TokenService interface{}
