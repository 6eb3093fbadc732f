"""A submission's report card: for whom it fails, what breaks it, what it costs, and its mistakes."""
