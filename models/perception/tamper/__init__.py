"""Notices a camera that is covered, blurred, frozen or turned."""
