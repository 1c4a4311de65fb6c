"""The Redis that tests talk to, and how redis-py clients reach it."""
