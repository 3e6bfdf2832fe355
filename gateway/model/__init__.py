"""Subjects, claims, events and the decision between them. No I/O."""
