"""Turns payment providers' webhooks into confirmed, normalized events."""
