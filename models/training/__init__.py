"""Fitting detectors to a data set."""
