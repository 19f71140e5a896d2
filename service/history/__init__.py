"""Scores and pictures for the console: the wall, timelines, previews and the connection test."""
