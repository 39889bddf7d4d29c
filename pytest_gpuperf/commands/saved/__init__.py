"""Work on saved runs and baselines: comparing, merging and accepting them."""
