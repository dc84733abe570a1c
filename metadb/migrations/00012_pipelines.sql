-- +goose Up

-- Pipelines are not journalled: whoever can write to a store must not get to add a command.
CREATE TABLE pipelines (
    name       TEXT NOT NULL PRIMARY KEY,
    details    TEXT NOT NULL,
    principal  TEXT NOT NULL,
    checkpoint TEXT NOT NULL DEFAULT ''
) WITHOUT ROWID;

-- An item that is set aside again after a restart has the same place.
CREATE TABLE pipeline_asides (
    pipeline TEXT NOT NULL,
    place    TEXT NOT NULL,
    details  TEXT NOT NULL,
    UNIQUE (pipeline, place)
);
