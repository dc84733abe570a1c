-- +goose Up

-- A node is invited (it has a token_hash), joined (it has a key) or revoked (it has neither).
CREATE TABLE nodes (
    name       TEXT PRIMARY KEY,
    site       TEXT NOT NULL,
    address    TEXT NOT NULL,
    key        BLOB UNIQUE,
    token_hash BLOB UNIQUE,
    expires    INTEGER NOT NULL,
    changed    INTEGER NOT NULL
) WITHOUT ROWID;
