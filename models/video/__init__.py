"""Decoding, and sampling frames into clips."""
