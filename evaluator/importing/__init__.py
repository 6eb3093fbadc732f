"""From an organizer's own files to a challenge's splits."""
