-- +goose Up

-- Whether the copy was made for a reader on its store's node, and not for a rule.
ALTER TABLE copies ADD COLUMN spare INTEGER NOT NULL DEFAULT 0;
