-- From this format on, a camera's record also has its time zone and its `false_alerts_per_day`.

-- The unbroken stretches in which a camera was scored. `scoring` is a `spans.Scoring`.
CREATE TABLE scored_spans (
    camera TEXT NOT NULL,
    scoring INTEGER NOT NULL,
    start_us INTEGER NOT NULL,
    end_us INTEGER NOT NULL,
    PRIMARY KEY (camera, scoring, start_us)
) WITHOUT ROWID;

-- What a report cannot know of a camera that was there from `since_us`: its alerts before
-- `alerts_us`, and its spans before `spans_us`.
CREATE TABLE forgotten (
    camera TEXT PRIMARY KEY,
    since_us INTEGER NOT NULL,
    alerts_us INTEGER NOT NULL,
    spans_us INTEGER NOT NULL
) WITHOUT ROWID;

-- Spans from the scores that are here, unless reading those would hold up the start for minutes.
INSERT INTO scored_spans
SELECT camera, scoring, min(start_us), max(end_us) FROM (
    SELECT *, sum(fresh) OVER (PARTITION BY camera, scoring ORDER BY start_us) AS run FROM (
        SELECT *, start_us > 100000 + coalesce(max(end_us) OVER (
            PARTITION BY camera, scoring ORDER BY start_us
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ), 0) AS fresh FROM (
            SELECT camera, NOT (learning OR shadow) AS scoring, start_us,
                start_us + length_us AS end_us
            FROM series JOIN scores ON series = id
            WHERE (SELECT scores FROM score_count) <= 3000000 AND length_us > 0
        )
    )
) GROUP BY camera, scoring, run;

-- Scores may have expired. So may alerts, if there are fewer than were ever raised.
INSERT INTO forgotten
SELECT id, min(coalesce(first_alert, now), coalesce(first_score, now)),
    iif(deleted, coalesce(first_kept, now), 0), coalesce(first_span, now)
FROM (
    SELECT id, strftime('%s') * 1000000 AS now,
        (SELECT min(start_us) FROM alerts WHERE camera = cameras.id) AS first_alert,
        (
            SELECT min((SELECT min(start_us) FROM scores WHERE series = series.id))
            FROM series WHERE camera = cameras.id
        ) AS first_score,
        (SELECT min(start_us) FROM scored_spans WHERE camera = cameras.id) AS first_span,
        (SELECT min(start_us) FROM alerts WHERE NOT protected AND state = 'closed') AS first_kept,
        (SELECT count(*) FROM alerts) < (SELECT seq FROM sqlite_sequence WHERE name = 'alerts')
            AS deleted
    FROM cameras
) WHERE first_alert NOT NULL OR first_score NOT NULL;
