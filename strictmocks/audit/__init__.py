"""Checking the enqueues that a suite makes on its existing doubles, with no edit to it."""
