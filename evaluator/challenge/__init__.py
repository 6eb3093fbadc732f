"""A challenge folder: its configuration, its splits, and what a script is given of them."""
