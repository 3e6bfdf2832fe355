"""The configuration file, its secrets and its error messages."""
