"""Typed settings, YAML, dotted overrides and their error messages."""
