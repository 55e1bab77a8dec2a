"""From stored pixels to a network's input, a batch at a time."""
