"""Asks a model, and reads its reply, as the portal does."""
