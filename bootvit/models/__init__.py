"""Networks only: the ViT and its agent."""
