"""The one writer of scores and statistics."""
