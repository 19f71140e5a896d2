"""Trains the methods that learn from normal footage alone."""
