-- +goose Up

-- Remote users' tokens. They are not journalled: whoever can write to a store must not get to add one.
CREATE TABLE tokens (
    id      TEXT PRIMARY KEY,
    name    TEXT NOT NULL UNIQUE COLLATE NOCASE,
    hash    BLOB NOT NULL,
    details TEXT NOT NULL
) WITHOUT ROWID;
