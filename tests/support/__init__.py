"""Servers, media and data that tests share."""
