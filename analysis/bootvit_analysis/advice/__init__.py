"""What to do next: the steps, and the study file that takes them."""
