"""Backups of a SQLite server: its database, and the blobs in its data folder."""
