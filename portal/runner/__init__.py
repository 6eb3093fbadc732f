"""A worker on another machine than the portal."""
