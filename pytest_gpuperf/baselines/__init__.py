"""Baseline files: reading and writing them, choosing one, and merging an update into it."""
