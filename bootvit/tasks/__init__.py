"""Tasks: each supplies batches and named metrics."""
