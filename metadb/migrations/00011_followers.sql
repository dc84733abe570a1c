-- +goose Up

-- Named subscriptions and triggers. They are not journalled: whoever can write to a store must not get to add a command.
CREATE TABLE followers (
    kind    TEXT NOT NULL,
    owner   TEXT NOT NULL,
    stream  TEXT NOT NULL,
    name    TEXT NOT NULL,
    details TEXT NOT NULL,
    PRIMARY KEY (kind, owner, stream, name)
) WITHOUT ROWID;
