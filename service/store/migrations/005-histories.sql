-- JSON: the periods in which the clock ran evenly. One row.
CREATE TABLE clock (id INTEGER PRIMARY KEY, periods TEXT NOT NULL);

DROP INDEX media_by_age;
CREATE INDEX media_by_saving ON media (saved_us, size_bytes);

-- Alerts and the audit log are listed by `number`, with which every index ends.
DROP INDEX alerts_by_kind;
DROP INDEX alerts_by_review;
DROP INDEX alerts_by_camera_review;
CREATE INDEX alerts_of_camera ON alerts (camera);
CREATE INDEX alerts_of_kind ON alerts (kind);
CREATE INDEX alerts_of_camera_kind ON alerts (camera, kind);
CREATE INDEX alerts_of_review ON alerts (review, kind);
CREATE INDEX alerts_of_camera_review ON alerts (camera, review, kind);
DROP INDEX audit_by_start;
DROP INDEX audit_by_who;
DROP INDEX audit_by_camera;
DROP INDEX audit_by_camera_who;
CREATE INDEX audit_of_who ON audit (who);
CREATE INDEX audit_of_camera ON audit (camera);
CREATE INDEX audit_of_camera_who ON audit (camera, who);

-- The earliest and latest start in each block of 1,024 numbers, so that a filter by time can skip
-- the other blocks.
CREATE TABLE blocks (
    list TEXT NOT NULL,
    block INTEGER NOT NULL,
    low_us INTEGER NOT NULL,
    high_us INTEGER NOT NULL,
    PRIMARY KEY (list, block)
) WITHOUT ROWID;
INSERT INTO blocks SELECT 'alerts', number / 1024, min(start_us), max(start_us) FROM alerts GROUP BY 2;
INSERT INTO blocks SELECT 'audit', number / 1024, min(start_us), max(start_us) FROM audit GROUP BY 2;
CREATE TRIGGER block_on_opening AFTER INSERT ON alerts BEGIN
    INSERT INTO blocks VALUES ('alerts', NEW.number / 1024, NEW.start_us, NEW.start_us)
    ON CONFLICT (list, block) DO UPDATE
    SET low_us = min(low_us, NEW.start_us), high_us = max(high_us, NEW.start_us);
END;
CREATE TRIGGER block_on_moving AFTER UPDATE OF start_us ON alerts
WHEN NEW.start_us != OLD.start_us BEGIN
    UPDATE blocks SET low_us = min(low_us, NEW.start_us), high_us = max(high_us, NEW.start_us)
    WHERE list = 'alerts' AND block = NEW.number / 1024;
END;
CREATE TRIGGER block_on_auditing AFTER INSERT ON audit BEGIN
    INSERT INTO blocks VALUES ('audit', NEW.number / 1024, NEW.start_us, NEW.start_us)
    ON CONFLICT (list, block) DO UPDATE
    SET low_us = min(low_us, NEW.start_us), high_us = max(high_us, NEW.start_us);
END;

-- Verdicts, notes and undoings. `alerts.verdict` is the latest verdict that is not `undone`.
-- `lesson` keeps what a verdict had taught when it was overruled.
CREATE TABLE review_entries (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    alert INTEGER NOT NULL,
    action TEXT NOT NULL,
    who TEXT NOT NULL,
    at TEXT NOT NULL,
    note TEXT NOT NULL DEFAULT '',
    undone INTEGER NOT NULL DEFAULT 0,
    lesson TEXT
);
CREATE INDEX review_entries_by_alert ON review_entries (alert);

-- A lesson's turn is its verdict's number, so one that is restored takes its old place.
INSERT INTO review_entries (number, alert, action, who, at, note)
SELECT turn, number, json_extract(verdict, '$.value'), json_extract(verdict, '$.by'),
    json_extract(verdict, '$.at'), coalesce(json_extract(verdict, '$.note'), '')
FROM lessons JOIN alerts ON id = alert WHERE verdict IS NOT NULL;
DELETE FROM sqlite_sequence WHERE name = 'review_entries';
INSERT INTO sqlite_sequence SELECT 'review_entries', coalesce(max(turn), 0) FROM lessons;
INSERT INTO review_entries (alert, action, who, at, note)
SELECT number, json_extract(verdict, '$.value'), json_extract(verdict, '$.by'),
    json_extract(verdict, '$.at'), coalesce(json_extract(verdict, '$.note'), '')
FROM alerts WHERE verdict IS NOT NULL AND id NOT IN (SELECT alert FROM lessons);

CREATE TRIGGER review_entries_on_deleting AFTER DELETE ON alerts BEGIN
    DELETE FROM review_entries WHERE alert = OLD.number;
END;
CREATE TRIGGER review_on_protecting AFTER UPDATE OF protected ON alerts BEGIN
    DELETE FROM review_changes WHERE alert = NEW.number;
    INSERT INTO review_changes (alert) VALUES (NEW.number);
END;

-- How much of a minute was scored, so that a week's timeline need not read every score. A minute
-- is added up once, when the next begins, which spares a write for each score. One with no row
-- is added up when it is read.
CREATE TABLE scored_minutes (
    series INTEGER NOT NULL,
    minute INTEGER NOT NULL,
    scored_us INTEGER NOT NULL,
    PRIMARY KEY (series, minute)
) WITHOUT ROWID;
CREATE TRIGGER scored_on_new_minute AFTER INSERT ON score_peaks BEGIN
    INSERT INTO scored_minutes SELECT series, NEW.minute - 1, sum(length_us) FROM scores
    WHERE series = NEW.series
    AND start_us >= (NEW.minute - 1) * 60000000 AND start_us < NEW.minute * 60000000
    GROUP BY series ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER scored_on_late_score AFTER INSERT ON scores BEGIN
    DELETE FROM scored_minutes WHERE series = NEW.series AND minute = NEW.start_us / 60000000;
END;
CREATE TRIGGER scored_on_pruning AFTER DELETE ON score_peaks BEGIN
    DELETE FROM scored_minutes WHERE series = OLD.series AND minute = OLD.minute;
END;

-- JSON: the parts that wait to be joined to the stored video, and the size that all must have.
ALTER TABLE clips ADD COLUMN parts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE clips ADD COLUMN size TEXT NOT NULL DEFAULT 'null';
-- `detail` is the bare cause of whatever is missing.
UPDATE clips SET detail = replace(detail, 'this is an earlier cut, because ', '');

-- How long a mute had left when it was last saved, so that a clock set back cannot lengthen it.
ALTER TABLE mutes ADD COLUMN left_s REAL;

-- The certificate that each rtsps:// or https:// server, as host:port, is trusted with.
CREATE TABLE certificates (server TEXT PRIMARY KEY, fingerprint TEXT NOT NULL) WITHOUT ROWID;

-- JSON: all that is kept of a camera. A row outlives its camera, as the camera's alerts do.
CREATE TABLE cameras (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;

-- These records have no key: it is derived from the address, which may be in a config file.
-- A patch drops its nulls, so only the overrides that were set reach `settings`.
INSERT INTO cameras
-- `reset_at_s` is copied as JSON text: as an SQL number it would lose digits, and it is hashed.
SELECT id, json_patch(json_object(
    'origin', iif(settings IS NULL, 'config', 'api'),
    'removed', json(iif(settings IS NULL, 'true', 'false')),
    'settings', json_patch(coalesce(settings, '{}'), json_patch('{}', json_set(
        coalesce(json_extract(control, '$.overrides'), '{}'),
        '$.learning', json_extract(control, '$.learning')
    ))),
    'on_worker', json(iif(settings IS NULL AND id IN ingest_cameras, 'true', 'false')),
    'search_key', id,
    'deployments', json(coalesce(history, '[[]]')),
    'masks', json(coalesce(masks, json_extract(control, '$.overrides.privacy_masks'), '[]'))
), json_remove(
    coalesce(control, '{}'), '$.learning', '$.masks', '$.deployed', '$.overrides', '$.real_cues'
))
FROM (
    SELECT id FROM api_cameras UNION SELECT id FROM controls UNION SELECT id FROM ingest_cameras
    UNION SELECT camera FROM camera_masks UNION SELECT camera FROM deployments
    UNION SELECT camera FROM series UNION SELECT camera FROM alerts
)
LEFT JOIN api_cameras USING (id)
LEFT JOIN controls USING (id)
LEFT JOIN camera_masks ON camera_masks.camera = id
LEFT JOIN deployments ON deployments.camera = id;

DROP TABLE api_cameras;
DROP TABLE controls;
DROP TABLE ingest_cameras;
DROP TABLE camera_masks;
DROP TABLE deployments;
