"""From listed image files to stored pixels."""
