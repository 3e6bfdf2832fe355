"""The public listener: verify, store, answer."""
