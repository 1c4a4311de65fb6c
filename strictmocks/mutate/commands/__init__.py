"""The `mutate`, `record` and `mutmut` commands."""
