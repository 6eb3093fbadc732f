"""Runs as rows that runners lease, renew and complete."""
