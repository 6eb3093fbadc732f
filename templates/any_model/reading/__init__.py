"""Reads a reply as the portal does."""
