"""The other end of the API: what talks to a portal."""
