"""The methods that train a network on normal footage alone. Scoring them needs no torch."""
