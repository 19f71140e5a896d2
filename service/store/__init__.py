"""The record: SQLite and snapshots in the data directory."""
