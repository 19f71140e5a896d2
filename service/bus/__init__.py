"""What the roles say to each other, in memory or through Redis."""
