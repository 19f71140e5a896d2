-- Where an alert's things were, for the boxes over its video. `class` is null for a thing that has
-- no name. Edges are in thousandths of the picture, which take a quarter of the room of a REAL.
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

CREATE TRIGGER tracks_on_deleting AFTER DELETE ON alerts BEGIN
    DELETE FROM track_points WHERE alert = OLD.number;
END;
-- They show where people went, so they go with the video, or with the picture if there is none.
CREATE TRIGGER tracks_on_expiring AFTER UPDATE OF clip, snapshot ON alerts
WHEN NEW.clip = 'deleted' OR (NEW.snapshot = 'deleted' AND NEW.clip NOT IN ('stored', 'pending'))
BEGIN
    DELETE FROM track_points WHERE alert = NEW.number;
END;
