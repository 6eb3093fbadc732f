"""Metrics that compare whole texts."""
