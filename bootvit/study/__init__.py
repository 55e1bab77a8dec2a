"""Spaces, designs, trials and clusters: the only package that imports Ray or Optuna."""
