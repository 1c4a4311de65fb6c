"""Strict queues: what they share, then one package for each library."""
