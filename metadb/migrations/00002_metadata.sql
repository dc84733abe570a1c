-- +goose Up

-- Each distinct set of metadata, once. The hash only finds the text.
CREATE TABLE metas (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, text TEXT NOT NULL);
CREATE INDEX metas_by_hash ON metas (hash);

-- The sets by key and value: the start of its spelling, and the magnitude of a number or date.
CREATE TABLE meta_values (
    key       TEXT NOT NULL,
    spelling  TEXT NOT NULL,
    meta      INTEGER NOT NULL,
    type      INTEGER NOT NULL,
    magnitude REAL,
    PRIMARY KEY (key, spelling, meta)
) WITHOUT ROWID;
CREATE INDEX meta_values_by_magnitude ON meta_values (key, type, magnitude, meta);

-- Zero for a file with no metadata. Such a file is in none of these indexes, which would slow put and recover.
ALTER TABLE files ADD COLUMN meta INTEGER NOT NULL DEFAULT 0;
CREATE INDEX files_by_meta ON files (meta) WHERE meta > 0;
CREATE INDEX files_by_size ON files (size) WHERE meta > 0;
CREATE INDEX files_by_mtime ON files (mtime) WHERE meta > 0;
CREATE INDEX files_by_added ON files (added) WHERE meta > 0;
-- SQLite's text functions are only sure of ASCII, so other paths are filed under the empty name.
CREATE INDEX files_by_name ON files (iif(path GLOB '*[^ -~]*', '', substr(path, length(rtrim(path, replace(path, '/', ''))) + 1))) WHERE meta > 0;

-- Bounds on the files with no metadata, for each block of 256 ids, so that a search skips most blocks. They only widen.
CREATE TABLE spans (
    block     INTEGER PRIMARY KEY,
    min_size  INTEGER NOT NULL,
    max_size  INTEGER NOT NULL,
    min_mtime INTEGER NOT NULL,
    max_mtime INTEGER NOT NULL,
    min_added INTEGER NOT NULL,
    max_added INTEGER NOT NULL
);
INSERT INTO spans SELECT id >> 8, min(size), max(size), min(mtime), max(mtime), min(added), max(added) FROM files WHERE kind != 2 GROUP BY 1;
