"""The way of an alert event from a worker into the record."""
