"""Trains the event methods, which learn from videos that are labelled as a whole."""
