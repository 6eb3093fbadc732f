"""A run as a list of steps: their states, the one retry policy, whose turn it is, and the stored output."""
