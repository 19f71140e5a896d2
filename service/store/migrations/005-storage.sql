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
