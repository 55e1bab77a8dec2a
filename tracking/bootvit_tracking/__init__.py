"""TAPTR and TAPTRv2, which track any point through a video, as a plugin of bootvit."""
