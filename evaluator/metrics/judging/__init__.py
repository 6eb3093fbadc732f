"""A language model as a metric, and the client of its endpoint."""
