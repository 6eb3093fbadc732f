"""Metrics of short answers, and of what comes with them."""
