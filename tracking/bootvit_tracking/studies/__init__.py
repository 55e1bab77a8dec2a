"""The tracker's study files."""
