"""Which entries count, their ranks and intervals, and releases."""
