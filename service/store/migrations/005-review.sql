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
