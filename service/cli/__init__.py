"""The oddframe command."""
