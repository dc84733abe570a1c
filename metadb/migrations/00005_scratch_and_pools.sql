-- +goose Up

-- When a copy's file was written, by its store's clock. Zero until that has been asked.
ALTER TABLE copies ADD COLUMN written INTEGER NOT NULL DEFAULT 0;

-- For max_files: a store's copies, and the data blobs that it was ever sent.
ALTER TABLE stores ADD COLUMN files INTEGER NOT NULL DEFAULT 0;
ALTER TABLE stores ADD COLUMN blobs_sent INTEGER NOT NULL DEFAULT 0;
UPDATE stores SET files = (SELECT count(*) FROM copies WHERE store = stores.id AND state != 'missing'), blobs_sent = 256;

-- Journal entries that only volunteered stores have, and the blobs that they describe.
CREATE TABLE pending_entries (name TEXT PRIMARY KEY, summary TEXT NOT NULL, recovered INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE pending_copies (
    name  TEXT NOT NULL REFERENCES pending_entries ON DELETE CASCADE,
    store INTEGER NOT NULL REFERENCES stores ON DELETE CASCADE,
    size  INTEGER NOT NULL,
    PRIMARY KEY (name, store)
) WITHOUT ROWID;
CREATE TABLE pending_blobs (
    hash BLOB NOT NULL,
    name TEXT NOT NULL REFERENCES pending_entries ON DELETE CASCADE,
    PRIMARY KEY (hash, name)
) WITHOUT ROWID;
CREATE INDEX pending_blobs_by_entry ON pending_blobs (name);

-- +goose StatementBegin
CREATE TRIGGER file_added AFTER INSERT ON copies WHEN new.state != 'missing' BEGIN
    UPDATE stores SET files = files + 1, blobs_sent = blobs_sent + NOT EXISTS (SELECT 1 FROM entries WHERE blob = new.blob) WHERE id = new.store;
END;
CREATE TRIGGER file_changed AFTER UPDATE OF state ON copies WHEN (old.state = 'missing') != (new.state = 'missing') BEGIN
    UPDATE stores SET files = files + iif(new.state = 'missing', -1, 1) WHERE id = new.store;
END;
CREATE TRIGGER file_deleted AFTER DELETE ON copies WHEN old.state != 'missing' BEGIN
    UPDATE stores SET files = files - 1 WHERE id = old.store;
END;
CREATE TRIGGER file_rewritten AFTER UPDATE OF state ON copies WHEN new.state != 'good' AND new.written != 0 BEGIN
    UPDATE copies SET written = 0 WHERE blob = new.blob AND store = new.store;
END;

CREATE TRIGGER pending_copy_deleted AFTER DELETE ON pending_copies BEGIN
    DELETE FROM pending_entries WHERE name = old.name AND NOT EXISTS (SELECT 1 FROM pending_copies WHERE name = old.name);
END;
-- +goose StatementEnd
