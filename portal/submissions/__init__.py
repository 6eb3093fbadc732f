"""The rules of submitting."""
