"""Test doubles that are as strict as the real thing."""
