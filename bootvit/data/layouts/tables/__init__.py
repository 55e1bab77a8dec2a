"""Data sets that a table describes: its formats, its columns, and where its images lie."""
