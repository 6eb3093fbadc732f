"""Rows that are asked again with changed images: which they are, and how the images change."""
