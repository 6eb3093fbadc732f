"""Tabs, API and sign-in. Each handler finds out who is asking, calls one rule, and renders."""
