"""The tracker's network."""
