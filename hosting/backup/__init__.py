"""Copies of the whole database: a backup, its restoration, and the move from SQLite to PostgreSQL."""
