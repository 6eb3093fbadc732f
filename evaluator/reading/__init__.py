"""Turns a reply into one reading: its final answer, and for a closed question its decision."""
