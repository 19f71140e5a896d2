"""Measuring detectors with the code that runs live."""
