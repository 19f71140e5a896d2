"""HTTP only: the server, its checks, and routes that are handed what they use."""
