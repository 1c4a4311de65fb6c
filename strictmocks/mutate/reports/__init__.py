"""What a run found, for people and for CI. Titles, diffs and output stay text in each."""
