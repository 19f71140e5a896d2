"""Settings from the command line, the environment and the YAML file."""
