"""`scene`: what is unusual for this place in this view, learned with no labels."""
