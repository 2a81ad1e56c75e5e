"""Durable storage, with its logic written once for SQLite and PostgreSQL."""
