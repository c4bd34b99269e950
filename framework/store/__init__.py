"""Durable state: jobs, controls and tokens, in SQLite or PostgreSQL."""
