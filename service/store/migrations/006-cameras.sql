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
