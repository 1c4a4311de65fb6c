"""pytest hooks and fixtures: thin wrappers over the context managers."""
