-- +goose Up

-- One row: the Facts, as JSON.
CREATE TABLE facts (id INTEGER PRIMARY KEY CHECK (id = 1), value TEXT NOT NULL);

CREATE TABLE stores (
    id    INTEGER PRIMARY KEY CHECK (id BETWEEN 0 AND 63),
    used  INTEGER NOT NULL DEFAULT 0,
    state TEXT NOT NULL
);

-- What a store held when each day began.
CREATE TABLE growth (
    store INTEGER NOT NULL REFERENCES stores ON DELETE CASCADE,
    day   INTEGER NOT NULL,
    used  INTEGER NOT NULL,
    PRIMARY KEY (store, day)
) WITHOUT ROWID;

-- Blobs with equal demands and holders. The groups that fall short are the queue of Problems.
CREATE TABLE groups (
    id      INTEGER PRIMARY KEY,
    holding TEXT NOT NULL UNIQUE,
    blobs   INTEGER NOT NULL DEFAULT 0,
    bytes   INTEGER NOT NULL DEFAULT 0,
    grains  REAL NOT NULL DEFAULT 0,
    since   INTEGER NOT NULL
);
CREATE INDEX empty_groups ON groups (id) WHERE blobs = 0;

-- Data blobs and journal entries.
CREATE TABLE blobs (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    hash   BLOB NOT NULL UNIQUE,
    size   INTEGER NOT NULL,
    grp    INTEGER REFERENCES groups,
    -- For a pack: every rule whose files it has held, and the bytes that no file uses.
    rules  TEXT NOT NULL DEFAULT '[]',
    dead   INTEGER NOT NULL DEFAULT 0,
    -- The mean size of its files.
    grain  INTEGER NOT NULL DEFAULT 0,
    -- When a put began to write it; zero once a file has used it.
    staged INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX blobs_by_group ON blobs (grp);

CREATE TABLE entries (
    blob     INTEGER PRIMARY KEY REFERENCES blobs ON DELETE CASCADE,
    epoch    INTEGER NOT NULL,
    seq      INTEGER NOT NULL,
    rule     TEXT NOT NULL,
    state    TEXT NOT NULL CHECK (state IN ('intended', 'current', 'stale', 'replaced')),
    replaces TEXT NOT NULL DEFAULT '[]'
);
CREATE INDEX entries_by_version ON entries (epoch, seq);
CREATE INDEX entries_by_state ON entries (state);

CREATE TABLE copies (
    blob     INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
    store    INTEGER NOT NULL REFERENCES stores,
    state    TEXT NOT NULL CHECK (state IN ('good', 'missing', 'corrupt', 'unreadable', 'unsure')),
    leaving  INTEGER NOT NULL DEFAULT 0,
    size     INTEGER NOT NULL,
    -- The hash of the stored bytes, where it differs from the blob's.
    digest   BLOB,
    verified INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (blob, store)
) WITHOUT ROWID;
CREATE INDEX copies_by_age ON copies (store, verified);

CREATE TABLE failures (
    blob  INTEGER PRIMARY KEY REFERENCES blobs ON DELETE CASCADE,
    state TEXT NOT NULL
);

CREATE TABLE files (
    id       INTEGER PRIMARY KEY,
    path     TEXT NOT NULL,
    kind     INTEGER NOT NULL,
    shelf    INTEGER NOT NULL,
    size     INTEGER NOT NULL,
    sha256   BLOB NOT NULL,
    mode     INTEGER NOT NULL,
    uid      INTEGER NOT NULL,
    gid      INTEGER NOT NULL,
    mtime    INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    target   TEXT,
    rule     TEXT NOT NULL,
    copies   INTEGER NOT NULL,
    added    INTEGER NOT NULL,
    retired  INTEGER NOT NULL,
    entry    INTEGER NOT NULL,
    -- The blob of a file with one extent; minus the file's id if it has several; else zero.
    unit     INTEGER NOT NULL,
    start    INTEGER NOT NULL
);
CREATE INDEX files_by_path ON files (path);
CREATE INDEX files_by_entry ON files (entry);
CREATE INDEX files_by_unit ON files (unit, start, size) WHERE unit > 0;
CREATE INDEX files_by_content ON files (substr(sha256, 1, 6)) WHERE start > 0;
CREATE INDEX files_by_retirement ON files (shelf, retired) WHERE shelf > 0;

-- The blobs of files that have several.
CREATE TABLE segments (
    file     INTEGER NOT NULL,
    position INTEGER NOT NULL,
    blob     INTEGER NOT NULL REFERENCES blobs,
    PRIMARY KEY (file, position)
) WITHOUT ROWID;
CREATE INDEX segments_by_blob ON segments (blob);

CREATE TABLE removals (id INTEGER PRIMARY KEY, entry INTEGER NOT NULL);
CREATE INDEX removals_by_entry ON removals (entry);

-- Files by unit. A shape lists the groups of the unit's blobs.
CREATE TABLE tallies (
    unit   INTEGER NOT NULL,
    rule   TEXT NOT NULL,
    copies INTEGER NOT NULL,
    shelf  INTEGER NOT NULL,
    shape  TEXT NOT NULL DEFAULT '[]',
    files  INTEGER NOT NULL,
    bytes  INTEGER NOT NULL,
    PRIMARY KEY (unit, rule, copies, shelf)
) WITHOUT ROWID;

-- The tallies summed by shape, so that status reads a few rows however many files there are.
CREATE TABLE totals (
    shape  TEXT NOT NULL,
    rule   TEXT NOT NULL,
    copies INTEGER NOT NULL,
    shelf  INTEGER NOT NULL,
    files  INTEGER NOT NULL,
    bytes  INTEGER NOT NULL,
    PRIMARY KEY (shape, rule, copies, shelf)
) WITHOUT ROWID;

CREATE TABLE events (
    id         INTEGER PRIMARY KEY,
    time       INTEGER NOT NULL,
    actor      TEXT NOT NULL,
    action     TEXT NOT NULL,
    path       TEXT,
    first_file INTEGER NOT NULL,
    last_file  INTEGER NOT NULL,
    blob       BLOB,
    store      TEXT NOT NULL,
    reason     TEXT NOT NULL
);

-- +goose StatementBegin
CREATE TRIGGER tally_added AFTER INSERT ON tallies BEGIN
    INSERT INTO totals VALUES (new.shape, new.rule, new.copies, new.shelf, new.files, new.bytes)
    ON CONFLICT DO UPDATE SET files = files + new.files, bytes = bytes + new.bytes;
END;
CREATE TRIGGER tally_changed AFTER UPDATE ON tallies BEGIN
    INSERT INTO totals VALUES (new.shape, new.rule, new.copies, new.shelf, new.files, new.bytes)
    ON CONFLICT DO UPDATE SET files = files + new.files, bytes = bytes + new.bytes;
    UPDATE totals SET files = files - old.files, bytes = bytes - old.bytes
    WHERE (shape, rule, copies, shelf) = (old.shape, old.rule, old.copies, old.shelf);
    DELETE FROM totals WHERE shape = old.shape AND files = 0;
END;

CREATE TRIGGER blob_regrouped AFTER UPDATE OF grp, grain ON blobs BEGIN
    UPDATE groups SET blobs = blobs + 1, bytes = bytes + new.size, grains = grains + new.grain WHERE id = new.grp;
    UPDATE groups SET blobs = blobs - 1, bytes = bytes - old.size, grains = grains - old.grain WHERE id = old.grp;
END;
CREATE TRIGGER blob_deleted AFTER DELETE ON blobs BEGIN
    UPDATE groups SET blobs = blobs - 1, bytes = bytes - old.size, grains = grains - old.grain WHERE id = old.grp;
END;

CREATE TRIGGER copy_added AFTER INSERT ON copies WHEN new.state != 'missing' BEGIN
    UPDATE stores SET used = used + new.size WHERE id = new.store;
END;
CREATE TRIGGER copy_changed AFTER UPDATE ON copies WHEN (old.state = 'missing') != (new.state = 'missing') BEGIN
    UPDATE stores SET used = used + iif(new.state = 'missing', -old.size, new.size) WHERE id = new.store;
END;
CREATE TRIGGER copy_deleted AFTER DELETE ON copies WHEN old.state != 'missing' BEGIN
    UPDATE stores SET used = used - old.size WHERE id = old.store;
END;
CREATE TRIGGER store_grew AFTER UPDATE OF used ON stores BEGIN
    INSERT INTO growth VALUES (old.id, unixepoch() / 86400, old.used) ON CONFLICT DO NOTHING;
END;
-- +goose StatementEnd
