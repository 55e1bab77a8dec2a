"""Which settings a study tries, and which runs it stops early."""
