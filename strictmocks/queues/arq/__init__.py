"""arq. The rule module imports nothing from arq, so lint and the audit need none."""
