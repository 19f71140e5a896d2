"""The running service: ingest, inference and API roles, and the command line."""
