"""The seeded fault test: the real program and a real Postgres, compared with a model."""
