"""Labelled video on disk."""
