"""Scores: making them, and who may see which."""
