"""The detectors and their common interface."""
