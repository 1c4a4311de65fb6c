"""The known-bug harness: put each bug back, in a copy, and check that the tests go red."""
