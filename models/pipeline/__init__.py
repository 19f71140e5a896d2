"""One camera's way from clips to scores and incidents."""
