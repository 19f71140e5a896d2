-- JSON: the parts that wait to be joined to the stored video, and the size that all must have.
ALTER TABLE clips ADD COLUMN parts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE clips ADD COLUMN size TEXT NOT NULL DEFAULT 'null';
-- `detail` is the bare cause of whatever is missing.
UPDATE clips SET detail = replace(detail, 'this is an earlier cut, because ', '');
