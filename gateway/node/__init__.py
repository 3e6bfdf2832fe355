"""A running gateway: its processes, listeners and health."""
