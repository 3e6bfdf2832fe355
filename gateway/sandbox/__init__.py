"""Stand-in providers and the demo."""
