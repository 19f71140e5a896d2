"""Runs a folder of recordings as one camera, into a data directory."""
