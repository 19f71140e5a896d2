"""Finding footage by description or by likeness: the index of clips, and the search of it."""
