-- From this format on, a camera's record also holds how it was armed by hand.

-- The things that had not moved in a judged `rule` or `hours` alert, as they were at the verdict.
-- `turn` is the verdict's entry, and `objects` is JSON. A row outlives its alert.
CREATE TABLE judged_objects (
    turn INTEGER PRIMARY KEY,
    alert INTEGER NOT NULL,
    camera TEXT NOT NULL,
    real INTEGER NOT NULL,
    objects TEXT NOT NULL
);
CREATE INDEX judged_objects_by_camera ON judged_objects (camera);

-- An alert from before its camera's reset may show another view. Of a camera's rows the oldest
-- goes first, so a false alarm never outlives what overruled it.
CREATE TRIGGER objects_on_judging AFTER INSERT ON review_entries
WHEN NEW.action IN ('real', 'false_alarm') BEGIN
    INSERT INTO judged_objects
    SELECT NEW.number, NEW.alert, camera, NEW.action = 'real', json_group_array(json(value))
    FROM alerts, json_each(body, '$.objects')
    WHERE number = NEW.alert AND kind IN ('rule', 'hours') AND json_extract(value, '$.fixed')
    AND start_us >= 1e6 * coalesce(
        (SELECT json_extract(record, '$.reset_at_s') FROM cameras WHERE cameras.id = camera), 0
    )
    GROUP BY camera;
    -- The verdict also overrules the alert's earlier ones if its things have moved since.
    INSERT OR IGNORE INTO judged_objects
    SELECT NEW.number, alert, camera, NEW.action = 'real', '[]' FROM judged_objects
    WHERE camera = (SELECT camera FROM alerts WHERE number = NEW.alert) AND alert = NEW.alert;
    DELETE FROM judged_objects WHERE turn IN (
        SELECT turn FROM judged_objects
        WHERE camera = (SELECT camera FROM alerts WHERE number = NEW.alert)
        ORDER BY turn DESC LIMIT -1 OFFSET 200
    );
END;
CREATE TRIGGER objects_on_undoing AFTER UPDATE OF undone ON review_entries BEGIN
    DELETE FROM judged_objects WHERE turn = NEW.number;
END;
