"""RQ. The rule module imports nothing from rq, so lint and the audit need none."""
