"""The ways to run a checkpoint on clips."""
