"""Bugs that need no file: those of enqueue calls, claims and unique indexes."""
