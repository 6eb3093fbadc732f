"""Telling people what has happened, in the portal and outside it."""
