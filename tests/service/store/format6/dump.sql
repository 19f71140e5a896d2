PRAGMA user_version = 6;
PRAGMA application_id = 1868850278;
BEGIN TRANSACTION;
CREATE TABLE alert_events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    camera TEXT NOT NULL,
    message TEXT NOT NULL
);
INSERT INTO "alert_events" VALUES(1,'yard','{"id":"a","camera":"yard","kind":"anomaly","state":"open","revision":0,"start":"2026-05-04T12:00:00Z","end":null,"label":"fight","reason":"","detector":null,"detectors":[],"peak":null,"threshold":null,"boxes":[],"subject":"","objects":[{"class":"person","track":4,"box":[0.1,0.2,0.3,0.8]}],"unchecked":false,"snapshot_status":"none","snapshot_url":null,"number":1,"clip_status":"pending","clip_url":null,"protected":false,"review":"pending","verdict":null,"history":[],"suppressed_by":null,"suppressing_verdict":null,"seq":1,"type":"opened"}');
INSERT INTO "alert_events" VALUES(2,'yard','{"id":"a","camera":"yard","kind":"anomaly","state":"closed","revision":1,"start":"2026-05-04T12:00:00Z","end":"2026-05-04T12:00:09Z","label":"fight","reason":"","detector":null,"detectors":[],"peak":null,"threshold":null,"boxes":[],"subject":"","objects":[{"class":"person","track":4,"box":[0.1,0.2,0.3,0.8]}],"unchecked":false,"snapshot_status":"none","snapshot_url":null,"number":1,"clip_status":"pending","clip_url":null,"protected":false,"review":"pending","verdict":null,"history":[],"suppressed_by":null,"suppressing_verdict":null,"seq":2,"type":"closed"}');
INSERT INTO "alert_events" VALUES(3,'gate','{"id":"b","camera":"gate","kind":"offline","state":"open","revision":0,"start":"2026-05-04T12:00:00Z","end":null,"label":"camera offline","reason":"","detector":null,"detectors":[],"peak":null,"threshold":null,"boxes":[],"subject":"","objects":[],"unchecked":false,"snapshot_status":"none","snapshot_url":null,"number":2,"clip_status":"pending","clip_url":null,"protected":false,"review":"pending","verdict":null,"history":[],"suppressed_by":null,"suppressing_verdict":null,"seq":3,"type":"opened"}');
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    camera TEXT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    start_us INTEGER NOT NULL,
    snapshot TEXT NOT NULL,
    body TEXT NOT NULL
, clip TEXT NOT NULL DEFAULT 'none', protected INTEGER NOT NULL DEFAULT 0, review TEXT NOT NULL DEFAULT 'pending', verdict TEXT, suppressed_by TEXT, split TEXT);
INSERT INTO "alerts" VALUES(1,'a','yard','anomaly','closed',1777896000000000,'none','{"id":"a","camera":"yard","kind":"anomaly","state":"closed","revision":1,"start":"2026-05-04T12:00:00Z","end":"2026-05-04T12:00:09Z","label":"fight","reason":"","detector":null,"detectors":[],"peak":null,"threshold":null,"boxes":[],"subject":"","objects":[{"class":"person","track":4,"box":[0.1,0.2,0.3,0.8]}],"unchecked":false}','pending',0,'false_alarm','{"value":"false_alarm","by":"root","at":"2027-01-01T05:18:18.238573Z","note":"a coat"}',NULL,'train');
INSERT INTO "alerts" VALUES(2,'b','gate','offline','open',1777896000000000,'none','{"id":"b","camera":"gate","kind":"offline","state":"open","revision":0,"start":"2026-05-04T12:00:00Z","end":null,"label":"camera offline","reason":"","detector":null,"detectors":[],"peak":null,"threshold":null,"boxes":[],"subject":"","objects":[],"unchecked":false}','pending',0,'pending',NULL,NULL,NULL);
CREATE TABLE audit (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        start_us INTEGER NOT NULL,
        who TEXT NOT NULL,
        action TEXT NOT NULL,
        subject TEXT NOT NULL,
        camera TEXT
    );
INSERT INTO "audit" VALUES(1,1798780698088154,'root','camera.add','gate','gate');
INSERT INTO "audit" VALUES(2,1798780698136299,'root','camera.tune','false_alerts_per_day, privacy_masks','yard');
INSERT INTO "audit" VALUES(3,1798780698183515,'root','token.create','guard: viewer who may review, of yard',NULL);
INSERT INTO "audit" VALUES(4,1798780698238516,'root','verdict.false_alarm','a','yard');
CREATE TABLE ballast (bytes BLOB);
CREATE TABLE blocks (
    list TEXT NOT NULL,
    block INTEGER NOT NULL,
    low_us INTEGER NOT NULL,
    high_us INTEGER NOT NULL,
    PRIMARY KEY (list, block)
) WITHOUT ROWID;
INSERT INTO "blocks" VALUES('alerts',0,1777896000000000,1777896000000000);
INSERT INTO "blocks" VALUES('audit',0,1798780698088154,1798780698238516);
CREATE TABLE cameras (id TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "cameras" VALUES('gate','{"origin":"api","removed":false,"settings":{"username":"u","password":"p","url":"rtsp://gate.test/1","name":"Gate"},"key":"gate-cf90056c895d","address":"875ef18f6900fc01","view_key":"f3456de8298d3ee4","search_key":"gate","reset_at_s":0.0,"deployments":[[]],"name":"Gate","masks":[],"former_masks":{},"on_worker":false}');
INSERT INTO "cameras" VALUES('yard','{"origin":"config","removed":false,"settings":{"false_alerts_per_day":3.0,"privacy_masks":[[[0.8,0.0],[1.0,0.0],[1.0,0.2],[0.8,0.2]]]},"key":"yard-e556ce98f572","address":"548552a24fc73b5a","view_key":"028828b96c92af8c","search_key":"yard","reset_at_s":0.0,"deployments":[[]],"name":null,"masks":[[[0.8,0.0],[1.0,0.0],[1.0,0.2],[0.8,0.2]]],"former_masks":{},"on_worker":false}');
CREATE TABLE certificates (server TEXT PRIMARY KEY, fingerprint TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE checkpoint_names (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    latest INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE checkpoints (
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    size_bytes INTEGER NOT NULL,
    uploaded_us INTEGER NOT NULL,
    manifest TEXT NOT NULL,
    PRIMARY KEY (name, version)
);
CREATE TABLE clips (
        alert INTEGER PRIMARY KEY,
        owed INTEGER NOT NULL DEFAULT 1,
        raised_s REAL NOT NULL DEFAULT ((julianday('now') - 2440587.5) * 86400),
        answered_s REAL,
        masks TEXT NOT NULL DEFAULT '[]',
        detail TEXT NOT NULL DEFAULT ''
    , parts TEXT NOT NULL DEFAULT '[]', size TEXT NOT NULL DEFAULT 'null');
INSERT INTO "clips" VALUES(1,1,1.79878069820101714132e+09,NULL,'[]','','[]','null');
INSERT INTO "clips" VALUES(2,1,1.79878069820198273655e+09,NULL,'[]','','[]','null');
CREATE TABLE clock (id INTEGER PRIMARY KEY, periods TEXT NOT NULL);
CREATE TABLE continuations (
    id TEXT PRIMARY KEY,
    alert TEXT NOT NULL,
    first_revision INTEGER
) WITHOUT ROWID;
CREATE TABLE labels (id INTEGER PRIMARY KEY, label TEXT NOT NULL UNIQUE);
CREATE TABLE lessons (
        turn INTEGER PRIMARY KEY AUTOINCREMENT,
        alert TEXT NOT NULL UNIQUE,
        camera TEXT NOT NULL,
        real INTEGER NOT NULL,
        body TEXT NOT NULL
    );
CREATE TABLE media (
        alert INTEGER NOT NULL,
        kind TEXT NOT NULL,
        revision INTEGER NOT NULL,
        began_us INTEGER NOT NULL,
        saved_us INTEGER NOT NULL,
        size_bytes INTEGER NOT NULL,
        start_us INTEGER,
        end_us INTEGER,
        PRIMARY KEY (alert, kind)
    ) WITHOUT ROWID;
CREATE TABLE mutes (
        camera TEXT PRIMARY KEY,
        until_us INTEGER NOT NULL,
        who TEXT NOT NULL
    , left_s REAL) WITHOUT ROWID;
CREATE TABLE outbox (
        receiver TEXT NOT NULL,
        number INTEGER NOT NULL,
        queued_us INTEGER NOT NULL,
        id TEXT NOT NULL,
        step TEXT NOT NULL,
        alert TEXT NOT NULL,
        camera TEXT NOT NULL,
        kind TEXT NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (receiver, number)
    );
CREATE TABLE receivers (name TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE review_changes (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        alert INTEGER NOT NULL UNIQUE
    );
INSERT INTO "review_changes" VALUES(1,1);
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
INSERT INTO "review_entries" VALUES(1,1,'false_alarm','root','2027-01-01T05:18:18.238573+00:00','a coat',0,NULL);
CREATE TABLE score_count (scores INTEGER NOT NULL);
INSERT INTO "score_count" VALUES(0);
CREATE TABLE score_peaks (
        series INTEGER NOT NULL,
        minute INTEGER NOT NULL,
        rank REAL NOT NULL,
        score REAL NOT NULL,
        threshold REAL NOT NULL,
        muted INTEGER NOT NULL,
        PRIMARY KEY (series, minute)
    ) WITHOUT ROWID;
CREATE TABLE scored_minutes (
    series INTEGER NOT NULL,
    minute INTEGER NOT NULL,
    scored_us INTEGER NOT NULL,
    PRIMARY KEY (series, minute)
) WITHOUT ROWID;
CREATE TABLE scores (
    series INTEGER NOT NULL,
    start_us INTEGER NOT NULL,
    length_us INTEGER NOT NULL,
    score REAL NOT NULL,
    threshold REAL NOT NULL,
    skipped INTEGER NOT NULL,
    learning INTEGER NOT NULL,
    label INTEGER NOT NULL, shadow INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (series, start_us)
) WITHOUT ROWID;
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    camera TEXT NOT NULL,
    detector TEXT NOT NULL,
    UNIQUE (camera, detector)
);
CREATE TABLE sessions (
        digest BLOB PRIMARY KEY,
        token BLOB NOT NULL,
        seal BLOB NOT NULL,
        origin TEXT NOT NULL,
        expires_us INTEGER NOT NULL
    ) WITHOUT ROWID;
CREATE TABLE signatures (alert INTEGER PRIMARY KEY, camera TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE split_turns (verdict TEXT PRIMARY KEY, turns INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "split_turns" VALUES('false_alarm',1);
CREATE TABLE tokens (
        name TEXT PRIMARY KEY,
        digest BLOB NOT NULL UNIQUE,
        admin INTEGER NOT NULL,
        may_review INTEGER NOT NULL,
        cameras TEXT,
        created_us INTEGER NOT NULL,
        created_by TEXT NOT NULL
    ) WITHOUT ROWID;
INSERT INTO "tokens" VALUES('guard',X'8603CCFD86422CC07D654AFAD386B638588902EEBA835DFE75CB5E0BCB2B9320',0,1,'["yard"]',1798780698183301,'root');
CREATE TABLE track_points (
    alert INTEGER NOT NULL,
    time_ms INTEGER NOT NULL,
    track INTEGER NOT NULL,
    class TEXT,
    left_edge INTEGER NOT NULL,
    top_edge INTEGER NOT NULL,
    right_edge INTEGER NOT NULL,
    bottom_edge INTEGER NOT NULL,
    PRIMARY KEY (alert, time_ms, track)
) WITHOUT ROWID;
INSERT INTO "track_points" VALUES(1,1777896000000,4,'person',100,200,300,800);
CREATE INDEX alerts_by_start ON alerts (start_us);
CREATE INDEX alerts_by_camera ON alerts (camera, start_us);
CREATE INDEX alerts_by_camera_kind ON alerts (camera, kind, start_us);
CREATE INDEX alerts_open ON alerts (start_us) WHERE state = 'open';
CREATE INDEX alerts_with_snapshot ON alerts (start_us) WHERE snapshot = 'stored';
CREATE INDEX alerts_by_suppressor ON alerts (suppressed_by) WHERE suppressed_by IS NOT NULL;
CREATE INDEX signatures_by_camera ON signatures (camera);
CREATE INDEX lessons_by_camera ON lessons (camera);
CREATE TRIGGER review_on_deleting AFTER DELETE ON alerts BEGIN
        DELETE FROM signatures WHERE alert = OLD.number;
        DELETE FROM review_changes WHERE alert = OLD.number;
        DELETE FROM lessons WHERE alert = OLD.id AND NOT real;
    END;
CREATE INDEX clips_owed ON clips (alert) WHERE owed;
CREATE TRIGGER clip_on_opening AFTER INSERT ON alerts WHEN NEW.state = 'open' BEGIN
        INSERT INTO clips (alert) VALUES (NEW.number);
        UPDATE alerts SET clip = 'pending' WHERE number = NEW.number;
    END;
CREATE TRIGGER clip_on_closing AFTER UPDATE OF state ON alerts
    WHEN OLD.state = 'open' AND NEW.state = 'closed' BEGIN
        UPDATE clips SET owed = 1 WHERE alert = NEW.number;
    END;
CREATE INDEX alert_events_by_alert ON alert_events (json_extract(message, '$.id'));
CREATE TRIGGER peak_on_scoring AFTER INSERT ON scores BEGIN
        INSERT INTO score_peaks VALUES (NEW.series, NEW.start_us / 60000000, NEW.score - NEW.threshold - 4 * (NEW.learning OR NEW.shadow), NEW.score, NEW.threshold, NEW.learning OR NEW.shadow)
    ON CONFLICT (series, minute) DO UPDATE SET rank = excluded.rank, score = excluded.score,
        threshold = excluded.threshold, muted = excluded.muted WHERE excluded.rank > rank;
    END;
CREATE TRIGGER peak_on_pruning AFTER DELETE ON scores WHEN NOT EXISTS (
        SELECT 1 FROM scores WHERE series = OLD.series
        AND start_us BETWEEN OLD.start_us / 60000000 * 60000000
        AND OLD.start_us / 60000000 * 60000000 + 59999999
    ) BEGIN
        DELETE FROM score_peaks WHERE series = OLD.series AND minute = OLD.start_us / 60000000;
    END;
CREATE INDEX continuations_by_alert ON continuations (alert);
CREATE TRIGGER continuations_on_deleting AFTER DELETE ON alerts BEGIN
    DELETE FROM continuations WHERE alert = OLD.id;
END;
CREATE INDEX media_by_saving ON media (saved_us, size_bytes);
CREATE INDEX alerts_of_camera ON alerts (camera);
CREATE INDEX alerts_of_kind ON alerts (kind);
CREATE INDEX alerts_of_camera_kind ON alerts (camera, kind);
CREATE INDEX alerts_of_review ON alerts (review, kind);
CREATE INDEX alerts_of_camera_review ON alerts (camera, review, kind);
CREATE INDEX audit_of_who ON audit (who);
CREATE INDEX audit_of_camera ON audit (camera);
CREATE INDEX audit_of_camera_who ON audit (camera, who);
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
CREATE INDEX review_entries_by_alert ON review_entries (alert);
CREATE TRIGGER review_entries_on_deleting AFTER DELETE ON alerts BEGIN
    DELETE FROM review_entries WHERE alert = OLD.number;
END;
CREATE TRIGGER review_on_protecting AFTER UPDATE OF protected ON alerts BEGIN
    DELETE FROM review_changes WHERE alert = NEW.number;
    INSERT INTO review_changes (alert) VALUES (NEW.number);
END;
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
CREATE TRIGGER tracks_on_deleting AFTER DELETE ON alerts BEGIN
    DELETE FROM track_points WHERE alert = OLD.number;
END;
CREATE TRIGGER tracks_on_expiring AFTER UPDATE OF clip, snapshot ON alerts
WHEN NEW.clip = 'deleted' OR (NEW.snapshot = 'deleted' AND NEW.clip NOT IN ('stored', 'pending'))
BEGIN
    DELETE FROM track_points WHERE alert = NEW.number;
END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('review_entries',1);
INSERT INTO "sqlite_sequence" VALUES('audit',4);
INSERT INTO "sqlite_sequence" VALUES('alerts',2);
INSERT INTO "sqlite_sequence" VALUES('alert_events',3);
INSERT INTO "sqlite_sequence" VALUES('review_changes',1);
COMMIT;
