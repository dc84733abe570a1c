-- +goose Up

-- What the monitor has measured. Losing it costs only the measuring.
CREATE TABLE gauges (
    kind     TEXT NOT NULL,
    source   TEXT NOT NULL,
    target   TEXT NOT NULL,
    mean     REAL NOT NULL,
    square   REAL NOT NULL,
    samples  INTEGER NOT NULL,
    measured INTEGER NOT NULL,
    PRIMARY KEY (kind, source, target)
) WITHOUT ROWID;
