-- +goose Up

-- Members of packs by the first six bytes of their hash, in two levels. See contents.go.
CREATE TABLE contents (prefix BLOB NOT NULL, file INTEGER NOT NULL, PRIMARY KEY (prefix, file)) WITHOUT ROWID;
CREATE TABLE fresh_contents (prefix BLOB NOT NULL, file INTEGER NOT NULL, PRIMARY KEY (prefix, file)) WITHOUT ROWID;
-- One row: how far the sweep from fresh_contents into contents has come.
CREATE TABLE content_sweep (position INTEGER NOT NULL);
INSERT INTO content_sweep VALUES (0);
INSERT INTO contents SELECT substr(sha256, 1, 6), id FROM files WHERE start > 0 ORDER BY 1, 2;
DROP INDEX files_by_content;

-- +goose StatementBegin
CREATE TRIGGER member_deleted AFTER DELETE ON files WHEN old.start > 0 BEGIN
    DELETE FROM contents WHERE prefix = substr(old.sha256, 1, 6) AND file = old.id;
    DELETE FROM fresh_contents WHERE prefix = substr(old.sha256, 1, 6) AND file = old.id;
END;
-- +goose StatementEnd

-- The few records that the trash, pins and recipes look for among the many.
CREATE INDEX trash_by_path ON files (path) WHERE shelf = 1;
CREATE INDEX extras_by_path ON files (path) WHERE extra IS NOT NULL;
