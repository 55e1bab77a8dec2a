"""Each run's record, the two tables built from the records, and the folder that holds them."""
