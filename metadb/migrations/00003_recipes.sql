-- +goose Up

-- A recipe is a record in files too, on a shelf of its own, and its bytes are its log.
-- From here on, files.copies and tallies.copies pack a demand's count, floor and kind.
ALTER TABLE files ADD COLUMN recipe INTEGER NOT NULL DEFAULT 0;
-- JSON: what only recipes, the files that they make and pinned files have.
ALTER TABLE files ADD COLUMN extra TEXT;
CREATE INDEX files_by_recipe ON files (recipe, unit) WHERE recipe > 0;
CREATE INDEX files_with_floor ON files (id) WHERE copies & 65280;

CREATE TABLE recipes (
    id      INTEGER PRIMARY KEY,
    key     BLOB NOT NULL,
    -- It has a command that no operator of this catalog has given or reviewed.
    pending INTEGER NOT NULL
);
CREATE INDEX recipes_by_key ON recipes (key);
CREATE INDEX pending_recipes ON recipes (id) WHERE pending;

-- What each recipe reads: files, and the recipes that pin folders.
CREATE TABLE needs (recipe INTEGER NOT NULL, file INTEGER NOT NULL, PRIMARY KEY (recipe, file)) WITHOUT ROWID;
CREATE INDEX needs_by_file ON needs (file);

-- The next three are this catalog's own knowledge, and are not in the journal.
CREATE TABLE approvals (key BLOB PRIMARY KEY) WITHOUT ROWID;
-- Reads a month, as they stood at a time.
CREATE TABLE reads (file INTEGER PRIMARY KEY, rate REAL NOT NULL, time INTEGER NOT NULL);
-- Files whose last trial or rebuild failed.
CREATE TABLE mishaps (file INTEGER PRIMARY KEY, reason TEXT NOT NULL, time INTEGER NOT NULL);
