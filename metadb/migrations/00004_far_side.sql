-- +goose Up

-- When the copy was last found in cold storage, or zero.
ALTER TABLE copies ADD COLUMN cold INTEGER NOT NULL DEFAULT 0;
CREATE INDEX cold_copies ON copies (store) WHERE cold != 0;

-- The stores whose own hash of a copy was contradicted by rereading it.
CREATE TABLE false_hashers (
    store INTEGER PRIMARY KEY REFERENCES stores ON DELETE CASCADE
);
