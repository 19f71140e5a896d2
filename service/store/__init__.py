"""The data directory's contents, and all SQL: the database, media, checkpoints, learned state."""
