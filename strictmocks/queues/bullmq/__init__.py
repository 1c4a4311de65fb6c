"""BullMQ. The rule modules import nothing from bullmq, so lint and the audit need none."""
