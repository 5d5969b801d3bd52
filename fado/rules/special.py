"""Rules for scipy.special, imported on first use."""
