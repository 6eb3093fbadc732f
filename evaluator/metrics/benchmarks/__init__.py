"""Metrics that one benchmark defines, and their unofficial variants."""
