"""Ways to run a checkpoint on clips. Each module has a `detector(checkpoint)`."""
