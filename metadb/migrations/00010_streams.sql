-- +goose Up

-- The streams. Their files say all that matters, and `recover` fills this in from those.
CREATE TABLE streams (
    name    TEXT PRIMARY KEY,
    -- How it stood a moment ago, for listings.
    summary TEXT NOT NULL,
    -- What its newest files say, so that it opens while its stores are away.
    filed   BLOB NOT NULL
);
