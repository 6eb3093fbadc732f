"""Putting a portal on a Space."""
