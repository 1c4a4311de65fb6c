"""Everything that needs SQLAlchemy: reading models, watching engines, and real PostgreSQL."""
