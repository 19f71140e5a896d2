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
