"""Rankings, and how certain they are."""
