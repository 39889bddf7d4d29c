"""Renderers of a `Run`. They format; they never judge."""
