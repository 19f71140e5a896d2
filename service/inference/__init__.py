"""The inference role: clips in, scores and alert events out."""
