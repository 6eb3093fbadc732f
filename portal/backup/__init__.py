"""Backups of a challenge and its portal's data, in a storage."""
