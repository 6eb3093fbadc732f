"""Challenge files, metrics and the running of a repo. Knows no database and no web framework."""
