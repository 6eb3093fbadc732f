"""The built-in challenge: synthetic scans, and bundled repos that read them."""
