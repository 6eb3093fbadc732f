"""Blind ratings of generated images by experts."""
