"""An organizer's own metric, and the process that runs it."""
