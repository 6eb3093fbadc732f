"""Models behind an API: entering one, and asking it."""
