"""A script's Python packages."""
