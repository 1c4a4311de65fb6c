"""Finding queue bugs in source: front ends lower each language to one model, which is judged."""
