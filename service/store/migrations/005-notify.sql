-- How long a mute had left when it was last saved, so that a clock set back cannot lengthen it.
ALTER TABLE mutes ADD COLUMN left_s REAL;
