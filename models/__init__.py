"""From video to scores and incidents. Knows nothing of the service."""
