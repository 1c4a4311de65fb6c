"""In-memory tables with PostgreSQL's unique indexes and transactions, and what builds on them."""
