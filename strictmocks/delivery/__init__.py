"""Checks for redelivery, overlap and crashes, for any queue or store."""
