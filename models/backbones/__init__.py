"""The pretrained networks, and the runtimes that they run in."""
