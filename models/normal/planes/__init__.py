"""What a network reads of a clip. Each module has a `read` that gives `(16, channels, h, w)`."""
