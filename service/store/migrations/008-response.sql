-- `held`: its entry delay runs. `awaited`: nobody has answered it, and that still matters, which it
-- does not for the alerts that are here already. `acknowledged` is JSON, and `called_off` a time.
ALTER TABLE alerts ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
ALTER TABLE alerts ADD COLUMN awaited INTEGER NOT NULL DEFAULT 0;
ALTER TABLE alerts ADD COLUMN acknowledged TEXT;
ALTER TABLE alerts ADD COLUMN called_off TEXT;
CREATE INDEX alerts_held ON alerts (number) WHERE held;
CREATE INDEX alerts_awaited ON alerts (number) WHERE awaited;

-- JSON: the keys of a receiver that was added through the API, secrets included.
CREATE TABLE added_receivers (name TEXT PRIMARY KEY, settings TEXT NOT NULL) WITHOUT ROWID;

-- It signs the links that acknowledge alerts. One row.
CREATE TABLE link_key (key BLOB NOT NULL);
INSERT INTO link_key VALUES (randomblob(32));
