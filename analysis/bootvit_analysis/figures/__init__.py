"""One module a figure. Each returns a matplotlib Figure, or None where the results cannot support it."""
