"""Ingest and inference in one process, or spread over several that the first one supervises."""
