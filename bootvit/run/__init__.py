"""One run from end to end, without Ray: train, evaluate, predict, export."""
