"""Readings by subject and time, and their rounding."""
