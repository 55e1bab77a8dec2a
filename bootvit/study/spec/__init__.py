"""A study file: its keys, its space and its report block."""
