"""Clips with true tracks."""
