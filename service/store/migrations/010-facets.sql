CREATE INDEX alerts_in_time ON alerts (camera, review, kind, start_us);
CREATE INDEX alerts_protected ON alerts (number) WHERE protected;

-- An index of alerts by rule and by class of object, which is a table because an alert can have
-- several classes. An empty `rule` or `object` stands for any, so each filter is one prefix.
CREATE TABLE facets (
    number INTEGER NOT NULL,
    rule TEXT NOT NULL,
    object TEXT NOT NULL,
    camera TEXT NOT NULL,
    review TEXT NOT NULL,
    kind TEXT NOT NULL,
    start_us INTEGER NOT NULL,
    PRIMARY KEY (number, rule, object)
) WITHOUT ROWID;

-- A row has no body until its first event is applied.
CREATE VIEW derived_facets AS
SELECT number, rules.value AS rule, ifnull(json_extract(things.value, '$.class'), '') AS object,
    camera, review, kind, start_us
FROM alerts,
    json_each(json_array(
        '', iif(kind = 'rule' AND json_valid(body), json_extract(body, '$.label'), NULL)
    )) AS rules,
    json_each(json_insert(
        ifnull(iif(json_valid(body), json_extract(body, '$.objects'), NULL), '[]'), '$[#]', NULL
    )) AS things
WHERE rule NOT NULL AND (rule != '' OR object != '');

INSERT OR IGNORE INTO facets SELECT * FROM derived_facets;
CREATE INDEX facets_in_order ON facets (rule, object, camera, review, kind, number, start_us);
CREATE INDEX facets_in_time ON facets (rule, object, camera, review, kind, start_us);

CREATE TRIGGER facets_on_opening AFTER INSERT ON alerts BEGIN
    INSERT INTO facets SELECT DISTINCT * FROM derived_facets WHERE number = NEW.number;
END;
CREATE TRIGGER facets_on_changing AFTER UPDATE OF body, camera, review, start_us ON alerts BEGIN
    DELETE FROM facets WHERE number = OLD.number;
    INSERT INTO facets SELECT DISTINCT * FROM derived_facets WHERE number = NEW.number;
END;
CREATE TRIGGER facets_on_deleting AFTER DELETE ON alerts BEGIN
    DELETE FROM facets WHERE number = OLD.number;
END;
