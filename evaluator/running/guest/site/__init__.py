"""On the `PYTHONPATH` of participant scripts."""
