-- +goose Up

-- Store ids go up to 255. ALTER TABLE cannot loosen a CHECK, and dropping the table would
-- cascade into others. Editing the schema's text is safe for a change that every row satisfies.
-- The CREATE TABLE that follows makes other connections read the schema again.
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET sql = replace(sql, 'BETWEEN 0 AND 63', 'BETWEEN 0 AND 255') WHERE type = 'table' AND name = 'stores';
PRAGMA writable_schema = RESET;

-- One row: the journal's latest setup, as JSON. It leaves the facts, which are read all the time.
CREATE TABLE setup (id INTEGER PRIMARY KEY CHECK (id = 1), value TEXT NOT NULL);
INSERT INTO setup SELECT 1, CAST(value AS TEXT) -> '$.setup' FROM facts WHERE json_type(CAST(value AS TEXT), '$.setup') = 'object';
UPDATE facts SET value = json_remove(CAST(value AS TEXT), '$.setup');
