-- +goose Up

-- What gemsd sampled, once for each length of step. All times are in seconds.
CREATE TABLE history (
    step        INTEGER NOT NULL,
    start       INTEGER NOT NULL,
    degraded    INTEGER NOT NULL,
    unavailable INTEGER NOT NULL,
    at_risk     INTEGER NOT NULL,
    repaired    INTEGER NOT NULL,
    unverified  INTEGER NOT NULL,
    PRIMARY KEY (step, start)
) WITHOUT ROWID;

-- Recipes that may be requested. They are not journalled: whoever can write to a store must not get to add one.
CREATE TABLE offerings (name TEXT PRIMARY KEY, details TEXT NOT NULL) WITHOUT ROWID;
