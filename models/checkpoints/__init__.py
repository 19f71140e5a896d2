"""Trained weights and learned state on disk."""
