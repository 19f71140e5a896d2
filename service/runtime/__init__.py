"""What every role runs on: the clock, and supervised threads."""
