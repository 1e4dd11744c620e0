"""Comparing results, and saying who is right and why."""
